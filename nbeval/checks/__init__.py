"""Checks that code can make."""
