"""Other tools' golden sets and results, read without those tools."""
