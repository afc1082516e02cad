"""Sensitivity, specificity and predictive values."""
