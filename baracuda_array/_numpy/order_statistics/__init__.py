"""Selection without sorting: order statistics, partitions and the first few elements in sorted order."""
