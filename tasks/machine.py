"""How much of this machine a run may use."""

import os

import psutil

GIGABYTES_PER_WORKER = 3


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    return max(1, min(cores(), int(psutil.virtual_memory().total / 1e9 / GIGABYTES_PER_WORKER)))
