"""People's labels: reading them, joining them to what was labelled, and collecting them."""
