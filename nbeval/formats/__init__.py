"""Files and frames to tidy tables and back."""
