"""Measuring models on test patients: metrics, comparisons, model cards, and the hiding of small groups."""
