"""Learning-rate schedules. Each gives the share of the full rate to use at a point in training."""

import math

WARM_UP_PROGRESS = 0.1


def warm_up_share(progress: float, first_share: float = 0.0) -> float:
    """A straight rise over about the first tenth of training, then a cosine fall. `progress` runs from 0 to 1."""
    rising = first_share + progress / WARM_UP_PROGRESS
    falling = (1 + math.cos(math.pi * progress)) / 2
    return min(rising, falling)


def restart_share(epochs: float) -> float:
    """Cosine annealing with warm restarts, in cycles of 1, 2, 4... epochs: it is 1 after 0, 1, 3, 7... epochs."""
    cycle_epochs = 2 ** math.floor(math.log2(epochs + 1))
    epochs_into_cycle = epochs + 1 - cycle_epochs
    return (1 + math.cos(math.pi * epochs_into_cycle / cycle_epochs)) / 2
