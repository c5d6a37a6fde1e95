"""Exports in, one raw table a feed out. A record travels one way, and imports never point ahead of it:

    sources (which files) → readers (bytes to text) → parsing (text to values) → identity (ids to pseudonyms)

`cache` remembers what has been parsed, and the modules beside this one take a whole feed through those four steps.

A feed is one folder of exports. Three are about patients: `patients`, `diagnoses` and `procedures`. Four hold tests:

    sap     visual fields: how dim a light the eye sees at each point of a grid (see `ml.geometry.grid`)
    rnfl    scans of the nerve fibre layer's thickness, on a circle round the optic nerve (see `ml.geometry.circle`)
    mrw     scans of the optic nerve's rim, as its minimum width
    photos  colour photographs of the optic nerve's head, the "disc"

OD is the right eye, OS the left, and OU both.
"""
