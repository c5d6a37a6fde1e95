"""The figures that the two papers print, in the shape of our tables. They come from another cohort.

Datta S, Mariottoni EB, Dov D, Jammal AA, Carin L, Medeiros FA. RetiNerveNet: using recursive deep learning to
estimate pointwise 24-2 visual field data based on retinal structure.
Thompson AC, Jammal AA, Medeiros FA. Am J Ophthalmol 2019;201:9.
"""

import csv
from pathlib import Path


def published(table: str) -> list[list[str]]:
    """The header, then the rows."""
    with Path(__file__).with_name("papers.csv").open(encoding="utf-8", newline="") as file:
        return [row[1:] for row in csv.reader(file) if row[0] == table]
