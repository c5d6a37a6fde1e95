"""Arcuate's Python API: scoring new scans and photographs with a site's champions."""

from assets.core.errors import ArcuateError
from assets.models.prediction import Interval, Prediction, Predictor

__all__ = ["ArcuateError", "Interval", "Prediction", "Predictor"]
