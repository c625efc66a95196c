"""Work on rows in blocks, which bounds memory and lets kernels run on several threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice


def blocks(rows: int, size: int) -> list[slice]:
    """At least one, so that a result with no rows still has its shape."""
    return [slice(first, first + size) for first in range(0, max(rows, 1), size)]


def map_threads[Value, Result](
    function: Callable[[Value], Result], values: Sequence[Value], threads: int
) -> list[Result]:
    if threads == 1 or len(values) == 1:
        return [function(value) for value in values]
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(function, values))


def map_blocks[Result](function: Callable[[slice], Result], rows: int, size: int, threads: int = 1) -> list[Result]:
    return map_threads(function, blocks(rows, size), threads)


def ahead[Value](values: Iterable[Value]) -> Iterator[Value]:
    """The same values. Another thread makes the next one while the caller works on this one."""
    source = iter(values)

    def following() -> list[Value]:
        return list(islice(source, 1))

    with ThreadPoolExecutor(1) as executor:
        coming = executor.submit(following)
        while found := coming.result():
            coming = executor.submit(following)
            yield found.pop()
