"""A network whose estimates stop at what can be measured, for use outside Arcuate."""

from collections.abc import Sequence

from torch import Tensor, nn


class Bounded(nn.Module):
    """`ranges` has the lowest and highest value of each of the network's outputs."""

    def __init__(self, net: nn.Module, ranges: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.net = net
        self.ranges = ranges

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        outputs = self.net(*inputs)
        outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
        return tuple(values.clamp(*ends) for values, ends in zip(outputs, self.ranges, strict=True))
