"""From what users pass to a checked, sorted sample: columns, times, predictions and censoring."""
