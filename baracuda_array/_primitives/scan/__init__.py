"""Running sums, products, extremes and log-sum-exps."""
