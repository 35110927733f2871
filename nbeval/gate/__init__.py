"""The gate for pull requests: its committed files, its decision and its reports."""
