"""A marker's trajectory and the hazard, fitted together. No metric depends on this package."""
