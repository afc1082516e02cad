"""Models that survacc fits or applies, and how they are stored."""
