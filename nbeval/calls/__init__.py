"""Calls to other systems: models, prompts, retries, and keeping keys out of records."""
