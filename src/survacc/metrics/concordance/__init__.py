"""Concordance, by each of its methods."""
