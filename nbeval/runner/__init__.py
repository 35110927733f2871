"""Running trials: concurrency, the journal, resume, regrade and retest."""
