"""The shapes of the eye: the visual field's grid, and the circle round the optic disc."""
