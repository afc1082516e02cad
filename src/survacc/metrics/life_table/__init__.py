"""Kaplan-Meier and Aalen-Johansen curves, and a spline through them."""
