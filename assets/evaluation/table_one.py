"""The cells of a "Table 1": counts and summaries of a group of pairs, with small groups hidden."""

from collections.abc import Callable

import numpy as np

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.hiding import hide_small
from arcuate.assets.evaluation.metrics import EvaluationSet, commonest

Describe = Callable[[np.ndarray], str | None]


class Describer:
    """Makes the functions that describe a group of pairs, each as one cell of text."""

    def __init__(self, cohort: EvaluationSet) -> None:
        self.cohort = cohort
        self.patients = np.asarray(cohort.pairs["patient_key"].combine_chunks().dictionary_encode().indices)
        self.least = cohort.settings.min_group_patients

    def count(self, rows: np.ndarray) -> int:
        return len(np.unique(self.patients[rows]))

    def distinct(self, name: str) -> Describe:
        return lambda rows: f"{len(set(self.cohort.column(name)[rows])):,}"

    def eyes(self, rows: np.ndarray) -> str:
        is_left = self.cohort.column("eye") == "OS"
        return f"{self.count(rows & is_left) + self.count(rows & ~is_left):,}"

    def _known(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        values = self.cohort.column(name).astype(float)
        rows = rows & ~np.isnan(values)
        return values[rows] if self.count(rows) >= self.least and rows.sum() > 1 else None

    def mean(self, name: str) -> Describe:
        return lambda rows: None if (x := self._known(name, rows)) is None else f"{x.mean():.1f} ({x.std(ddof=1):.1f})"

    def median(self, name: str) -> Describe:
        template = "{:.1f} ({:.1f}, {:.1f})"
        return lambda rows: (
            None if (x := self._known(name, rows)) is None else template.format(*np.quantile(x, [0.5, 0.25, 0.75]))
        )

    def shares(self, name: str) -> dict[str, Describe]:
        values = self.cohort.column(name)
        members = {category: values == category for category in commonest(values)}

        def share(place: int) -> Describe:
            def describe(rows: np.ndarray) -> str | None:
                counts = [self.count(rows & among) for among in members.values()]
                is_hidden = hide_small(counts, self.least)[place]
                return None if is_hidden else f"{counts[place]:,} ({counts[place] / self.count(rows):.1%})"

            return describe

        return {
            f"{name.capitalize()}: {category}, patients (%)": share(place) for place, category in enumerate(members)
        }

    def table(self, groups: dict[str, np.ndarray], characteristics: dict[str, Describe], **shared: str) -> list[Row]:
        shown = {name: rows for name, rows in groups.items() if self.count(rows) >= self.least}
        found = []
        for characteristic, describe in characteristics.items():
            cells = {name: describe(rows) for name, rows in shown.items()}
            is_whole = len(cells) == len(groups) and all(cells.values())
            note = (
                None if is_whole else f"too few patients (under {self.least}), or a count that would give theirs away"
            )
            found.append(shared | {"characteristic": characteristic, "note": note} | cells)
        return found
