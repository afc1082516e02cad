"""Sums over pairs in which one row leaves the risk set first, which several metrics share."""
