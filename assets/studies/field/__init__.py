"""The field study: a 24-2 visual field from an RNFL scan, after Datta et al."""
