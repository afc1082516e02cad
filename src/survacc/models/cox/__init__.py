"""The Cox model: its partial likelihood, its fit, and what it predicts."""
