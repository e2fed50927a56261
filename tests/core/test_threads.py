import os
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dimer.network.engine import threads
from tests.nets import adder


def test_nested_sharing_uses_the_cores_allowed_and_no_more(monkeypatch):
    monkeypatch.setattr(threads, "allowed_cores", lambda: 3)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(threads, "_pool", threads.cache(threads._pool.__wrapped__))
    running, counts = set(), []

    def inner(number):
        running.add(threading.get_ident())
        counts.append(len(running))
        time.sleep(0.002)
        running.remove(threading.get_ident())
        return 12 // number

    found = threads.share_out(lambda n: threads.share_out(inner, [n] * 20), [1, 2, 3, 4])
    assert found == [[12 // n] * 20 for n in (1, 2, 3, 4)]
    assert max(counts) == 3
    with pytest.raises(ZeroDivisionError):
        threads.share_out(inner, [1, 0, 2, 3])
    threads._pool().shutdown()
    assert threads._HOLD.helpers == 0


def test_a_helper_stops_once_its_caller_has_failed(monkeypatch):
    monkeypatch.setattr(threads, "allowed_cores", lambda: 2)
    monkeypatch.setattr(threads, "_pool", threads.cache(threads._pool.__wrapped__))
    model, caller = adder([1.0]).model(), threading.get_ident()
    begun, finished = threading.Event(), []

    def work(_):
        if threading.get_ident() == caller:
            begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        for _ in range(2000):
            model.logits([[1.0]])
            time.sleep(0.005)
        finished.append(True)

    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt):
            threads.share_out(work, [0, 1])
        threads._pool().shutdown()
        assert begun.is_set() and not finished
        assert threadpool_info() == before
