"""The core: from a metric and a sample to estimates, their intervals and the result table."""
