"""Calls to other systems: which faults to retry, and keeping keys out of records."""
