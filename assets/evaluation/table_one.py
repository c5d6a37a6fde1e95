"""The cells of a "Table 1": counts and summaries of a group of pairs. Those of a small group are empty."""

from collections.abc import Callable

import numpy as np

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.groups import Counted, plain, too_few
from arcuate.assets.evaluation.hiding import is_small
from arcuate.assets.evaluation.metrics import EvaluationSet, Members

Describe = Callable[[Members], Counted | str | None]


class Describer:
    """Makes the functions that describe a group of pairs, each as one cell of text."""

    def __init__(self, cohort: EvaluationSet) -> None:
        self.cohort = cohort
        self.count = cohort.clustered.count
        self.least = cohort.settings.min_group_patients

    def size(self, measure: Callable[[np.ndarray], int]) -> Describe:
        """Any count that grows with the group, such as its images."""
        return lambda members: Counted(f"{measure(members.rows):,}", (self.cohort.tally(members),))

    def distinct(self, name: str) -> Describe:
        return self.size(lambda rows: len(set(self.cohort.column(name)[rows])))

    def eyes(self) -> Describe:
        is_left = self.cohort.column("eye") == "OS"
        return self.size(lambda rows: self.count(rows & is_left) + self.count(rows & ~is_left))

    def _summary(self, name: str, write: Callable[[np.ndarray], str]) -> Describe:
        values = self.cohort.column(name).astype(float)

        def describe(members: Members) -> str | None:
            rows = members.rows & ~np.isnan(values)
            return write(values[rows]) if self.count(rows) >= self.least and rows.sum() > 1 else None

        return describe

    def mean(self, name: str) -> Describe:
        return self._summary(name, lambda values: f"{values.mean():.1f} ({values.std(ddof=1):.1f})")

    def median(self, name: str) -> Describe:
        return self._summary(
            name, lambda values: "{:.1f} ({:.1f}, {:.1f})".format(*np.quantile(values, [0.5, 0.25, 0.75]))
        )

    def shares(self, name: str) -> dict[str, Describe]:
        def share(among: Members) -> Describe:
            def describe(members: Members) -> Counted | None:
                part, whole = self.count(members.rows & among.rows), self.count(members.rows)
                groups = self.cohort.tally(members & among), self.cohort.tally(members)
                return (
                    Counted(f"{part:,} ({part / whole:.1%})", groups)
                    if whole and not is_small(part, self.least)
                    else None
                )

            return describe

        return {
            f"{name.capitalize()}: {category}, patients (%)": share(among)
            for category, among in self.cohort.by(name).items()
        }

    def table(
        self, whole: Members, columns: dict[str, Members], characteristics: dict[str, Describe], **shared: str
    ) -> list[Row]:
        """`columns` divide the `whole`."""
        found = []
        for characteristic, describe in characteristics.items():
            describe(whole)  # shown or not, it belongs in the census: a reader may have it from another table
            cells = {name: describe(whole & members) for name, members in columns.items()}
            cells = {
                name: cell for name, cell in cells.items() if not self.cohort.why_hidden((whole & columns[name]).rows)
            }
            is_complete = len(cells) == len(columns) and all(plain(cells).values())
            note = None if is_complete else too_few(self.least)
            found.append(shared | {"characteristic": characteristic, "note": note} | cells)
        return found
