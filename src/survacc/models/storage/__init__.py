"""Models as JSON files and as pickles."""
