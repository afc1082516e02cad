"""The incident/dynamic AUC: raw, smoothed, and implied by a log hazard ratio."""
