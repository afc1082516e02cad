"""The chance G of remaining uncensored, by which those with a known outcome are weighted."""
