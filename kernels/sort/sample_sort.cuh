// A sample sort of each row, for keys of 32 or 64 bits; buckets.cuh has its outline.
#include "sort/split_segments.cuh"
#include "sort/sort_buckets.cuh"
#include "sort/restore_ties.cuh"
