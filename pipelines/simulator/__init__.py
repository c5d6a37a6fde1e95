"""A synthetic registry, written as ordinary export files.

`eyes` models the disease and `registry` who comes when; `feeds` and `photograph` turn those into what the devices
and the health record would export; `exports` writes the files. They draw from one random generator, so the order of
the draws is part of what a seed means.
"""
