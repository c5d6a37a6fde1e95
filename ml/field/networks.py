"""The field paper's four networks, and the routed ensemble. Each holds its own scaling."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.geometry import circle, grid

HALF, HEMIFIELD = circle.POINTS // 2, 26
# The points of each recursive pass, outwards from the blind spot. The superior retina sees the inferior field.
INFERIOR_PASSES = (
    (34, 42, 43, 44, 36),
    (33, 41, 49, 50),
    (32, 40, 48, 54),
    (31, 39, 47, 53),
    (30, 38, 46, 52),
    (29, 37, 45, 51),
    (28,),
)
SUPERIOR_PASSES = (
    (25, 16, 17, 18, 27),
    (24, 15, 9, 10),
    (23, 14, 8, 4),
    (22, 13, 7, 3),
    (21, 12, 6, 2),
    (20, 11, 5, 1),
    (19,),
)
_EMITTED = [point for passes in (INFERIOR_PASSES, SUPERIOR_PASSES) for points in passes for point in points]
_IN_GRID_ORDER = [_EMITTED.index(point) for point in grid.POINTS]
_USED = [5 * number + place for number, points in enumerate(INFERIOR_PASSES) for place in range(len(points))]


class Linear(nn.Linear):
    def __init__(self) -> None:
        super().__init__(HALF, HEMIFIELD, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, half: Tensor) -> Tensor:
        # Neighbouring thicknesses move together, so without this scale one step of Adam would overshoot.
        return super().forward(half / 32)


def fully_connected() -> nn.Module:
    return nn.Sequential(nn.Linear(HALF, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, HEMIFIELD))


def _conv(inputs: int, outputs: int, width: int, stride: int = 1, padding: int = 0) -> nn.Conv2d:
    """A 1-D convolution written as a 2-D one with a scan in each row, which has the fast channels-last kernels."""
    return nn.Conv2d(inputs, outputs, (1, width), (1, stride), (0, padding))


def _pool(values: Tensor) -> Tensor:
    return F.max_pool2d(values, (1, 2))


class Hemiretina(nn.Module):
    """One of RetiNerveNet's two sub-networks; or, without recursion and skips, the convolutional baseline's.

    Pooling comes before ReLU throughout: the result is the same, for half the work.
    """

    def __init__(self, is_recursive: bool) -> None:
        super().__init__()
        self.block1 = nn.ModuleList([_conv(1, 16, 12, 4, 4), _conv(16, 48, 5), _conv(48, 16, 3)])  # 384 to 20 places
        self.progression = nn.ModuleList(_conv(16, 16, 3, padding=1) for _ in range(1 if is_recursive else 7))
        self.block3 = nn.ModuleList([_conv(16, 24, 3, padding=1), _conv(24, 8, 3, padding=1)])  # 20 to 10
        self.block4 = _conv(8, 1, 5, padding=2)  # 10 to 5
        self.skips = nn.ModuleList([_conv(1, 16, 23, 19), _conv(16, 8, 1, 2)] if is_recursive else [])
        for layer in self.progression:  # start near the identity, or seven passes would fade the signal away
            assert isinstance(layer, nn.Conv2d)
            layer.weight.data = 0.3 * layer.weight.data + nn.init.dirac_(torch.empty_like(layer.weight))
        self.to(memory_format=torch.channels_last)

    def forward(self, half: Tensor) -> Tensor:
        half = half[None, None]
        state = self.block1[2](_pool(self.block1[1](_pool(self.block1[0](half)).relu())).relu())
        if self.skips:
            state = state + self.skips[0](half)
        passes = []
        for number in range(len(INFERIOR_PASSES)):
            state = self.progression[number % len(self.progression)](state)
            passes.append(state)
        states = torch.cat(passes, 2)  # blocks 3 and 4 are shared, so all seven passes go through at once
        features = self.block3[1](_pool(self.block3[0](states)).relu())
        if self.skips:
            features = features + self.skips[1](states)
        points = _pool(self.block4(features)).reshape(len(passes), -1, 5)
        return points.transpose(0, 1).flatten(1)[:, _USED]


_HALVES = {
    "linear": Linear,
    "fully_connected": fully_connected,
    "convolutional": lambda: Hemiretina(is_recursive=False),
    "retinervenet": lambda: Hemiretina(is_recursive=True),
}
NETWORKS = tuple(_HALVES)


class FieldNet(nn.Module):
    """Thicknesses in µm to total and mean deviation in dB. Age is taken, as by every field model, and not used."""

    rnfl_mean: Tensor
    rnfl_sd: Tensor
    td_mean: Tensor
    td_sd: Tensor
    md_weights: Tensor

    def __init__(self, kind: str, trains_md: bool = False) -> None:
        super().__init__()
        self.superior_retina, self.inferior_retina = _HALVES[kind](), _HALVES[kind]()
        for name, size in (("rnfl_mean", circle.POINTS), ("rnfl_sd", 1), ("td_mean", len(grid.POINTS)), ("td_sd", 1)):
            self.register_buffer(name, torch.ones(size))
        self.md_weights = nn.Parameter(torch.tensor(grid.MD_WEIGHTS, dtype=torch.float32), requires_grad=trains_md)

    def scale_to(self, rnfl_um: Tensor, td_db: Tensor) -> None:
        for mean, sd, values in ((self.rnfl_mean, self.rnfl_sd, rnfl_um), (self.td_mean, self.td_sd, td_db)):
            mean.copy_(values.mean(0))
            sd.copy_(values.var(0, correction=0).mean().sqrt().clamp(min=1e-3))

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        scaled = (rnfl_um - self.rnfl_mean) / self.rnfl_sd
        # Each half goes in temporal end first.
        halves = [self.superior_retina(scaled[:, :HALF]), self.inferior_retina(scaled[:, HALF:].flip(1))]
        td_db = torch.cat(halves, 1)[:, _IN_GRID_ORDER].float() * self.td_sd + self.td_mean
        return td_db, (td_db * self.md_weights).sum(1)


class RoutedEnsemble(nn.Module):
    """One variant says which stage a scan is in, and the best variant for that stage estimates the field."""

    def __init__(self, router: int, experts: list[int]) -> None:
        super().__init__()
        self.router, self.experts = router, experts
        self.members = nn.ModuleList(FieldNet("retinervenet") for _ in {router, *experts})

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        results = [member(rnfl_um, age_years) for member in self.members]
        td_db, md_db = results[self.experts[0]]
        for bound_db, expert in zip(grid.STAGE_BOUNDS_DB, self.experts[1:], strict=True):
            is_worse = results[self.router][1] <= bound_db
            td_db = torch.where(is_worse[:, None], results[expert][0], td_db)
            md_db = torch.where(is_worse, results[expert][1], md_db)
        return td_db, md_db
