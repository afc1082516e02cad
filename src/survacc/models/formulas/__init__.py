"""From a formula and a frame to a model's matrix.

These modules load patsy and scipy, so verbs import them inside the function that needs them.
"""
