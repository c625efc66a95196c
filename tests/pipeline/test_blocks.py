import threading

import pytest

from jobrec.pipeline.numeric.blocks import ahead


def test_ahead_gives_every_value_in_order_and_then_the_error():
    def values():
        yield from (None, 0, [])
        raise KeyError("late")

    found = []
    with pytest.raises(KeyError, match="late"):
        found.extend(ahead(values()))
    assert found == [None, 0, []]


def test_ahead_reads_one_value_early_and_leaves_no_thread_when_dropped():
    source, threads = iter(range(10)), threading.active_count()
    values = ahead(source)
    assert next(values) == 0
    values.close()
    assert (next(source), threading.active_count()) == (2, threads)
