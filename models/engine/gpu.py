"""Chooses the PyTorch device."""

from __future__ import annotations

import torch

from jobrec.pipeline.errors import InputError

# A block of the dense search takes about 2 GB, beside the weights.
MIN_FREE_BYTES = 3e9


def choose_device(name: str, setting: str = "fm.device") -> torch.device:
    """`auto` takes a GPU only if it works and has enough free memory."""
    if name == "cpu":
        return torch.device("cpu")
    free = free_gpu_bytes()
    if name == "cuda" and not free:
        raise InputError(
            f'Setting {setting} is "cuda", but PyTorch finds no CUDA device that works. Use "auto" or "cpu".'
        )
    return torch.device("cuda" if name == "cuda" or free >= MIN_FREE_BYTES else "cpu")


def free_gpu_bytes() -> int:
    """Zero if there is none. `is_available` only counts devices: an old or full one fails at its first kernel."""
    if not torch.cuda.is_available():
        return 0
    try:
        probe = torch.ones(8, 8, device="cuda")
        (probe @ probe).sum().item()
        return int(torch.cuda.mem_get_info()[0])
    except RuntimeError:
        return 0
