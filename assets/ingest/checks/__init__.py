"""Checks on a raw feed. Their messages hold counts and reasons; file names and values go in the private detail."""
