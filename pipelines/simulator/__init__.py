"""A synthetic registry, written as ordinary export files."""
