"""Models that survacc fits or applies, how they are cross-validated, and how they are stored."""
