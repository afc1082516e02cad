"""A module or folder per metric: what it needs and refuses, its arithmetic and its kernels."""
