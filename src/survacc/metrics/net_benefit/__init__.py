"""The decision curve."""
