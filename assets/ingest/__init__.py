"""Exports in, one raw table a feed out. A record travels one way, and imports never point ahead of it:

    sources (which files) → readers (bytes to text) → parsing (text to values) → identity (ids to pseudonyms)

`cache` remembers what has been parsed, and the modules beside this one take a feed down that street.
"""
