"""Altair charts. Altair is slow to import, so these are imported only when asked for."""
