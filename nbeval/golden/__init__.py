"""Golden sets: reading, versions and their card."""
