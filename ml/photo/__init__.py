"""The photo study: a disc photograph to global and sector thicknesses."""
