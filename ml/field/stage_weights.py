"""How validation pairs choose what each stage of disease counts for in the tuned model's estimates.

The yardstick is the mean of the model's own distributions, which is what training on squared error would give, as the
paper's networks are trained. The weights chosen have the least error of those that match it in every stage.
"""

import itertools

import numpy as np
import torch

from arcuate.ml.field.data import FieldData, Pairs
from arcuate.ml.field.tuned import TunedModel
from arcuate.ml.geometry import grid
from arcuate.ml.training.hardware import device, to_tensor

# Early, moderate and advanced, lightest first. The range is narrow, so that an unlucky choice costs little.
CANDIDATES = np.array([(1.0, *later) for later in itertools.product((2, 2.5, 3, 4), (1.5, 2, 2.5))])
# A network that fits less well hedges towards the middle, which flatters it in moderate disease.
ALLOWED_RATIOS = np.array([1.0, 0.98, 1.0])
MIN_PATIENTS_A_STAGE = 5
SCANS_A_BATCH = 128


def choose(model: TunedModel, data: FieldData) -> np.ndarray:
    """One of `CANDIDATES`."""
    errors_db, yardstick_db = _errors_by_pair(model, data.validation)
    pairs_a_patient = len(data.train.md_db) / data.train_patients
    stages = grid.stage(data.validation.md_db)
    return CANDIDATES[best_candidate(errors_db, yardstick_db, stages, MIN_PATIENTS_A_STAGE * pairs_a_patient)]


def best_candidate(errors_db: np.ndarray, yardstick_db: np.ndarray, stages: np.ndarray, min_pairs: float) -> int:
    """The best column of `errors_db`, which has a row a pair. If none matches the yardstick, the nearest to it.

    A stage with under `min_pairs` has no say, and with none of the later stages to judge by the first column stays.
    """
    judged = np.flatnonzero(np.bincount(stages, minlength=len(grid.STAGES)) >= min_pairs)
    if not (judged > 0).any():
        return 0
    excess_db = np.zeros(errors_db.shape[1])
    for stage in judged:
        allowed_db = ALLOWED_RATIOS[stage] * yardstick_db[stages == stage].mean()
        excess_db = np.maximum(excess_db, errors_db[stages == stage].mean(0) - allowed_db)
    return min(range(len(excess_db)), key=lambda column: (excess_db[column], errors_db[:, column].mean()))


@torch.no_grad()
def _errors_by_pair(model: TunedModel, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's pointwise error under each candidate, and that of the yardstick."""
    model.to(device()).eval()
    batches = []
    for start in range(0, len(pairs.md_db), SCANS_A_BATCH):
        rows = slice(start, start + SCANS_A_BATCH)
        chances, mixtures = model.distributions(
            to_tensor(pairs.rnfl_um[rows]).float(), to_tensor(pairs.age_years[rows]).float()
        )
        medians_db = model.medians_db(chances, mixtures, to_tensor(CANDIDATES).float())
        means_db = (chances[..., None] * mixtures.mean_db()).sum(2).mean(1, keepdim=True)
        td_db = torch.cat([medians_db, means_db], dim=1)[..., :-1].cpu().numpy()
        batches.append(np.abs(td_db - pairs.td_db[rows, None]).mean(-1))
    errors_db = np.concatenate(batches)
    return errors_db[:, :-1], errors_db[:, -1]
