"""How much of this machine a run may use, and the Luigi resources that enforce the limits."""

import math
import socket

import luigi

GIGABYTES_PER_WORKER = 3
USABLE_MEMORY = 0.8


def cores() -> int:
    """Dask's core count and memory limit respect container limits. They are imported late, as the import is slow."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def default_gigabytes() -> int:
    from distributed.system import MEMORY_LIMIT

    return math.ceil(USABLE_MEMORY * MEMORY_LIMIT / 1e9)


def default_workers(gigabytes: int) -> int:
    return max(1, min(cores(), gigabytes // GIGABYTES_PER_WORKER))


def capacities(gigabytes: int) -> dict[str, int]:
    return {_resource("cores"): cores(), _resource("memory_gb"): gigabytes, _resource("gpu"): 1}


def claims(threads: int, gigabytes: float, gpu: bool) -> dict[str, int]:
    """The Luigi resources that a task asks for. Capped at the capacity, or the task would wait for ever."""
    declared = luigi.configuration.get_config().getintdict("resources")
    if _resource("cores") in declared:
        wanted = {"cores": threads, "memory_gb": gigabytes, "gpu": gpu}
    else:  # Plain `luigi` declares nothing, so there is one of each: heavy tasks take turns.
        wanted = {"memory_gb": gigabytes > GIGABYTES_PER_WORKER, "gpu": gpu}
    amounts = {_resource(kind): amount for kind, amount in wanted.items() if amount}
    return {name: math.ceil(min(amount, declared.get(name, 1))) for name, amount in amounts.items()}


def _resource(kind: str) -> str:
    # One luigid may serve several machines. Luigi's configuration lowers the case of names.
    return f"jobrec_{kind}@{socket.gethostname().lower()}"
