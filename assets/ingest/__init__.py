"""Exports to typed, pseudonymised tables, one a feed."""
