"""Rows of float32 in a flat file, each in the narrowest type that holds it exactly.

Most profiles are whole micrometres and most fields whole decibels, so they take a quarter or a half of the room.
A row's slot is the byte at which it starts, times `len(TYPES)`, plus its type's place among those.
"""

from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TYPES = tuple(map(np.dtype, ("u1", "<f2", "<f4")))


def append(file: BinaryIO, values: np.ndarray) -> np.ndarray:
    """Write the rows at the file's end, and give the slot of each."""
    slots, waiting = np.empty(len(values), np.int64), np.arange(len(values))
    for place, type_ in enumerate(TYPES):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(type_, order="C")
        is_exact = (narrow.astype(np.float32).view(np.uint32) == values.view(np.uint32)).all(1)
        starts = file.tell() + np.arange(is_exact.sum()) * values.shape[1] * type_.itemsize
        slots[waiting[is_exact]] = starts * len(TYPES) + place
        file.write(narrow[is_exact].tobytes())
        values, waiting = values[~is_exact], waiting[~is_exact]
    return slots


def rows_at(stored: np.ndarray, slots: np.ndarray, row_values: int) -> np.ndarray:
    """The rows with these slots, from the file's bytes."""
    starts, places = np.divmod(slots, len(TYPES))
    values = np.empty((len(slots), row_values), np.float32)
    for place in np.unique(places):
        from_every_byte = sliding_window_view(stored, row_values * TYPES[place].itemsize)
        values[places == place] = from_every_byte[starts[places == place]].view(TYPES[place])
    return values
