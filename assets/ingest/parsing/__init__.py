"""Text to values, strictly. What cannot be read stays as a record, with the reason."""
