"""Where the arithmetic runs, and in what precision."""

from functools import cache

import torch


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bfloat16() -> bool:
    """Only where the hardware has it: emulated, it is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def precision(fast: bool) -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=fast and has_bfloat16())
