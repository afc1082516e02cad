"""What several metrics share, on plain arrays: sorting, the tree, sums, compiling and threads."""
