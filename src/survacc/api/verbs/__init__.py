"""The public functions: a signature and a docstring each."""
