"""Resolves a device setting of "auto" before cache keys are made, since GPU and CPU results differ in rounding."""

import subprocess
import sys
from pathlib import Path

# NVIDIA's, NVIDIA's under WSL, and AMD's. If none exists, the slow import of PyTorch is skipped.
DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
PROBE = "from jobrec.models.engine.gpu import choose_device; print(choose_device('auto').type)"


def automatic_device() -> str:
    """Probes in a subprocess, because a process that has initialised CUDA cannot fork workers that use it."""
    if not any(Path(driver).exists() for driver in DRIVERS):
        return "cpu"
    answer = subprocess.run([sys.executable, "-P", "-c", PROBE], capture_output=True, text=True)
    return "cuda" if answer.stdout.split()[-1:] == ["cuda"] else "cpu"
