"""Moving channels into pixels, and back."""
