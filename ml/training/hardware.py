"""Where the arithmetic runs, and in what precision."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch


@cache
def device() -> torch.device:
    """The GPU if there is one, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bfloat16() -> bool:
    """Only where the hardware has it: emulated, it is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def precision(fast: bool) -> torch.autocast:
    """A context that computes in bfloat16 if `fast` and the hardware has it, and otherwise in float32."""
    return torch.autocast(device().type, torch.bfloat16, enabled=fast and has_bfloat16())


def to_tensor(values: np.ndarray) -> torch.Tensor:
    """A copy of the array on the device."""
    return torch.tensor(values, device=device())


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """Weights that travelled as arrays, ready for `load_state_dict`."""
    return {name: to_tensor(values) for name, values in arrays.items()}
