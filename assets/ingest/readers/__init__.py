"""Bytes to text. A reader knows a format, and never what a word or a date means."""
