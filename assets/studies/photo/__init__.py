"""The photo study: rim width or RNFL thickness from a disc photograph, after Thompson et al."""
