"""Whether the inputs that came after the champion still look like those that it was trained on."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import Site
from arcuate.assets.core.store import Built, Check, Table
from arcuate.assets.core.study import Study
from arcuate.assets.registry import ledger
from arcuate.ml.stats import novelty

MIN_PAIRS = 30
MAX_PAIRS = 5000
MAX_SHIFT_SD = 0.5
MAX_FAR_FRACTION = 0.1


def _verdict(passed: bool, message: str) -> list[Check]:
    return [Check("no_drift", passed, message, blocking=False)]


def drift(site: Site, study: Study, tables: Mapping[str, Table]) -> Built:
    try:
        if (champion := ledger.champion(site, study)) is None:
            return Built([], checks=_verdict(True, "There is no champion to compare with."))
        usual, known = champion.metadata.novelty, champion.fitted_on["content"].drop_null()
    except ArcuateError as damaged:  # which training may mend, so this must not stop the run
        return Built([], checks=_verdict(False, str(damaged)))

    def is_among_latest_new(rows: pa.Table) -> np.ndarray:
        is_new = np.asarray(pc.and_not(pc.not_equal(rows["split"], "test"), pc.is_in(rows["content"], known)), bool)
        return is_new & (is_new[::-1].cumsum()[::-1] <= MAX_PAIRS)

    sample = study.load_sample(site, tables, is_among_latest_new)
    row = {"model_version": champion.id, "new_pairs": len(sample)}
    if len(sample) < MIN_PAIRS:
        return Built([row], checks=_verdict(True, f"{len(sample)} new pairs are too few to judge."))
    described = sample.described()
    shift_sd, far_fraction = novelty.shift(usual, described), float(novelty.is_far(usual, described).mean())
    by_chance_sd = 2 / np.sqrt(len(set(sample.patients)))  # a few patients' mean moves that much for no reason
    passed = bool(shift_sd <= MAX_SHIFT_SD + by_chance_sd) and far_fraction <= MAX_FAR_FRACTION
    message = f"{len(sample):,} new {study.name} inputs lie {shift_sd:.2f} SD from the champion's data; "
    message += f"{far_fraction:.0%} are far off."
    advice = "" if passed else " Look for a new device, software version or unit."
    return Built(
        [row | {"shift_sd": shift_sd, "far_fraction": far_fraction}], checks=_verdict(passed, message + advice)
    )
