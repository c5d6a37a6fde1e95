"""Arcuate's Python API: scoring new scans and photographs with a site's champions.

`arcuate.definitions` is the entry point for Dagster. The other modules are internal.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Set before any library that reads them is imported: every entry point imports this package first.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GX_ANALYTICS_ENABLED"] = "false"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from arcuate.assets.core.errors import ArcuateError

if TYPE_CHECKING:
    from arcuate.pipelines.predictor import Interval, Prediction, Predictor

__all__ = ["ArcuateError", "Interval", "Prediction", "Predictor"]


def __getattr__(name: str) -> Any:
    """Prediction is loaded on first use, or every command would pay for its libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'arcuate' has no attribute {name!r}")
    return getattr(importlib.import_module("arcuate.pipelines.predictor"), name)
