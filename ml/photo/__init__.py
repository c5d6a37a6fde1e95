"""The photo study: from a photograph of the optic disc to thicknesses that otherwise take an OCT scanner.

The disc is where the optic nerve leaves the eye. The targets are the thickness of its tissue in µm: first the mean
all round ("global"), then the mean in each sector. A view is one 256 × 256 picture; a stereo photograph has two.
"""
