"""The photo paper's figures that show patients' photographs. They are written under private/ only."""

import numpy as np

from arcuate.assets.core.site import Site
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.plotting import canvas, save
from arcuate.assets.evaluation.scoring import ScoredModel
from arcuate.assets.studies.photo.sample import PhotoSample
from arcuate.assets.studies.photo.study import PHOTO

AGREES_WITHIN_UM, DISAGREES_OVER_UM = 20, 50
ABNORMAL_PERCENTILE = 5
SHOWN = 4


def _some(sample: PhotoSample, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few of the pairs at random, and the first view of each."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:SHOWN]
    return chosen, np.searchsorted(sample.views.owners, chosen)


def _gallery(
    site: Site, name: str, sample: PhotoSample, model: ScoredModel, groups: dict[str, np.ndarray], with_heat: bool
) -> bool:
    """Whether it was drawn, which it is not if there is no heat to show."""
    figure, axes = canvas(2.6 * SHOWN, 6, site.is_simulated, nrows=2, ncols=SHOWN)
    for row, (label, members) in zip(axes, groups.items(), strict=True):
        for one in row:
            one.axis("off")
        chosen, places = _some(sample, members & model.rows)
        row[0].text(
            -0.06,
            0.5,
            label if len(chosen) else f"{label}: none",
            rotation=90,
            ha="center",
            va="center",
            transform=row[0].transAxes,
        )
        if not len(chosen):
            continue
        views, heat = sample.views[places], None
        if with_heat:
            heat = PHOTO.networks.heatmaps(model.version.net(), views, sample.is_left[places])
            if heat is None:
                return False
        for number, (one, pair) in enumerate(zip(row, chosen, strict=False)):
            one.imshow(views[number])
            if heat is not None:
                one.imshow(heat[number], cmap="jet", alpha=0.35, vmin=0, vmax=1)
            predicted, observed = model.predicted["global"][pair, 0], sample.column("global_um")[pair]
            one.set_title(f"{model.label} {predicted:.0f} µm, OCT {observed:.0f} µm", fontsize=9)
    save(figure, site.private_figures / name)
    return True


def draw(site: Site, everyone: EvaluationSet, sample: PhotoSample, models: list[ScoredModel]) -> dict[str, float | str]:
    """Draw the champion's figures, and give the cut-off for "abnormal" or the reason that there is none."""
    model = next((model for model in models if model.is_champion), models[0])
    observed = sample.column("global_um")
    errors = np.abs(model.predicted["global"][:, 0] - observed)
    groups = {
        f"Within {AGREES_WITHIN_UM} µm": errors <= AGREES_WITHIN_UM,
        f"Over {DISAGREES_OVER_UM} µm apart": errors > DISAGREES_OVER_UM,
    }
    _gallery(site, "examples.png", sample, model, groups, with_heat=False)
    healthy = everyone.column("global_um")[
        (everyone.column("split") == "train") & (everyone.column("diagnosis") == "normal")
    ]
    if not len(healthy):
        return {"no_grad_cam": "it needs healthy training eyes to set the cut-off"}
    cut_off_um = float(np.percentile(healthy, ABNORMAL_PERCENTILE))
    groups = {"Normal by OCT": observed >= cut_off_um, f"Abnormal: under {cut_off_um:.0f} µm": observed < cut_off_um}
    if not _gallery(site, "grad_cam.png", sample, model, groups, with_heat=True):
        return {"no_grad_cam": "the champion's network has no maps to look into"}
    return {"abnormal_under_um": cut_off_um}
