"""The regression of the outcome on the prediction, as a curve and as summaries."""
