"""Metrics that judge a predicted curve over all of follow-up."""
