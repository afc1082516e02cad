"""The cumulative/dynamic AUC, its kinds of pair, and the list of those pairs."""
