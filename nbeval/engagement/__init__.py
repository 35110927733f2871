"""What readers did with published outputs: writing it back, and joining it to the scores."""
