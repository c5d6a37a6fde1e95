"""The field study: 768 RNFL thicknesses to 52 total deviations."""
