"""Exclusions, pairing and splits."""
