"""The report's figures of the rates. None shows a single patient."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from arcuate.assets.evaluation import histograms
from arcuate.assets.evaluation.pictures import BLUE
from arcuate.assets.evaluation.plotting import PANEL_IN, Drawn, canvas
from arcuate.assets.studies.change.summaries import MIN_SPAN_YEARS, long_enough

# What each figure shows, its unit, and its bars' edges from the best rate down.
_HISTOGRAMS = {
    "md_db": ("MD", "dB", np.arange(1.5, -3.1, -0.25)),
    "rnfl_um": ("RNFL", "µm", np.arange(3, -6.1, -0.5)),
}


def of_rates(trends: pa.Table, least: int, simulated: bool) -> Iterator[Drawn]:
    for measure, (name, unit, edges) in _HISTOGRAMS.items():
        eyes = long_enough(trends, measure)
        patients = np.asarray(eyes["patient_key"])
        if len(set(patients)) < least:
            continue
        slopes = np.asarray(eyes["slope_per_year"]).clip(edges[-2], edges[0])
        kept = histograms.widened(edges.tolist(), slopes, patients, least)
        counts = histograms.rounded_counts(kept, slopes, least)
        figure, axes = canvas(PANEL_IN, 3.2, simulated)
        widths = -np.diff(kept)
        axes.bar(kept[1:], counts / widths, widths, align="edge", color=BLUE, edgecolor="white", linewidth=0.5)
        axes.set(xlabel=f"Change in {name}, {unit} a year", ylabel=f"Eyes per {unit} a year")
        caption = (
            f"Rates of change in {name}, in eyes followed for {MIN_SPAN_YEARS} years or more. "
            f"Bars are widened until each has {least} patients, and the end ones hold all beyond them. "
            f"A bar's area is its eyes, to the nearest {histograms.step(least)}."
        )
        numbers = [
            {f"over_{unit}_per_year": low, f"up_to_{unit}_per_year": high, "about_eyes": int(count)}
            for high, low, count in zip(kept, kept[1:], counts, strict=False)
        ]
        yield Drawn(f"rates_of_{name.lower()}", caption, figure, numbers)
