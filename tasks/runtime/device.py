"""Settles `fm.device = "auto"` before any task is keyed, since a GPU's sums differ from a CPU's."""

import subprocess
import sys
from pathlib import Path

# NVIDIA's, NVIDIA's under WSL, and AMD's. With none of them, a cached run is spared the import of PyTorch.
DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
PROBE = "from jobrec.models.engine.gpu import choose_device; print(choose_device('auto').type)"


def automatic_device() -> str:
    """Asked in a process of its own: one that has touched CUDA cannot fork workers that use it."""
    if not any(Path(driver).exists() for driver in DRIVERS):
        return "cpu"
    answer = subprocess.run([sys.executable, "-P", "-c", PROBE], capture_output=True, text=True)
    return "cuda" if answer.stdout.split()[-1:] == ["cuda"] else "cpu"
