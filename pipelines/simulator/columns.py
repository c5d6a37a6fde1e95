"""A table as a dict of arrays, which is how the simulator builds every feed."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

Columns = dict[str, np.ndarray]


def one_in(period: int, *, first: int, count: int) -> np.ndarray:
    """A mask of `count` rows that picks row `first`, and one in every `period` from there.

    Faults are planted at such fixed places, so that even a small registry has each kind.
    """
    return np.arange(count) % period == first


def take(columns: Columns, rows: np.ndarray) -> Columns:
    """A copy of the chosen rows."""
    return {name: values[rows] for name, values in columns.items()}


def concatenate(*tables: Columns) -> Columns:
    """The tables' rows, one table after another."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def write_csv(path: Path, columns: Columns) -> None:
    """A 2-D array becomes numbered columns, such as td_1, td_2..., and NaN an empty cell."""
    flat: Columns = {}
    for name, values in columns.items():
        if values.ndim == 2:
            flat |= {f"{name}_{number}": column for number, column in enumerate(values.T, start=1)}
        else:
            flat[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in flat.items()})
    pacsv.write_csv(table, path, pacsv.WriteOptions(quoting_style="none", quoting_header="none"))
