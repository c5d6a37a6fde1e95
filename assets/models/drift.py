"""Whether the inputs that came after the champion still look like those that it was trained on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.run import Run
from arcuate.assets.core.store import Check, Output, Table
from arcuate.assets.models import champions, samples
from arcuate.ml.stats import novelty

MIN_PAIRS = 30
MAX_PAIRS = 5000
MAX_SHIFT_SD, MAX_FAR_FRACTION = 0.5, 0.1


def drift(run: Run, pairs: Table, images: Table | None = None) -> Output:
    def verdict(passed: bool, message: str) -> list[Check]:
        return [Check("no_drift", passed, message, blocking=False)]

    study = pairs.name.removesuffix("_pairs")
    champion = champions.champion(run.site, study)
    if champion is None:
        return Output([], verdict(True, "There is no champion to compare with."))

    def is_new(rows: pa.Table) -> np.ndarray:
        is_known = pc.is_in(rows["content"], champion.fitted_on["content"].drop_null())
        new = np.asarray(pc.and_not(pc.not_equal(rows["split"], "test"), is_known), bool)
        return new & (new[::-1].cumsum()[::-1] <= MAX_PAIRS)  # the latest

    sample = samples.load(run.site, pairs, is_new, images)
    row = {"model_version": champion.id, "new_pairs": len(sample)}
    if len(sample) < MIN_PAIRS:
        return Output([row], verdict(True, f"{len(sample)} new pairs are too few to judge."))
    fitted, described = champion.about["novelty"], sample.described()
    shift, far = novelty.shift(fitted, described), float(novelty.is_far(fitted, described).mean())
    # A few patients' mean moves by chance alone.
    passed = bool(shift <= MAX_SHIFT_SD + 2 / np.sqrt(len(set(sample.patients)))) and far <= MAX_FAR_FRACTION
    message = f"{len(sample):,} new {study} inputs lie {shift:.2f} SD from the champion's data; {far:.0%} are far off."
    advice = "" if passed else " Look for a new device, software version or unit."
    return Output([row | {"shift_sd": shift, "far_fraction": far}], verdict(passed, message + advice))
