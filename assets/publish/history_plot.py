"""Each model's headline MAE over the publications, for Dagster's UI."""

from collections.abc import Sequence

from arcuate.assets.core.schema import Row
from arcuate.assets.core.study import Study
from arcuate.assets.evaluation.plotting import as_uri, canvas


def draw(history: list[Row], studies: Sequence[Study], simulated: bool) -> str:
    """The figure, as a data URI."""
    studies = [study for study in studies if any(row["study"] == study.name for row in history)]
    figure, panels = canvas(5.5 * len(studies), 3.2, simulated, ncols=len(studies), squeeze=False)
    for axes, study in zip(panels[0], studies, strict=True):
        own = [row for row in history if row["study"] == study.name and row["value"] is not None]
        numbers = {when: number for number, when in enumerate(dict.fromkeys(row["published_at"] for row in own), 1)}
        for model in dict.fromkeys(row["model"] for row in own):
            rows = [row for row in own if row["model"] == model]
            axes.plot([numbers[row["published_at"]] for row in rows], [row["value"] for row in rows], "o-", label=model)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.set(title=f"{study.name.capitalize()} study", xlabel="Evaluation", ylabel=f"Test {study.headline}")
        axes.legend(frameon=False, fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))
    return as_uri(figure)
