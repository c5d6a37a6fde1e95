"""What a reader gives for each test in a device's file."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class FieldPoint(NamedTuple):
    """One place in a visual field, in degrees as the eye saw it. A value that the file lacks is empty."""

    x: str
    y: str
    sens: str = ""
    td: str = ""


@dataclass
class DeviceRecord:
    """One test from a device's file, still as text."""

    cells: dict[str, str]  # under the plain table layout's column names
    points: list[FieldPoint] = field(default_factory=list)
    profile_um: np.ndarray | None = None
