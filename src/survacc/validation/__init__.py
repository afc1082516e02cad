"""Internal validation: learners are refitted on folds or resamples, and judged on other rows."""
