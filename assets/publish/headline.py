"""Each study's one headline figure."""

from typing import Any

HEADLINE_TARGET = {"field": "pointwise", "photo": "global"}
UNITS = {"field": "pointwise MAE, dB", "photo": "global MAE, µm"}


def headlines(study: str, metrics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    wanted = (HEADLINE_TARGET[study], "all", "mae")
    return [row for row in metrics if (row["target"], row["subgroup"], row["metric"]) == wanted]
