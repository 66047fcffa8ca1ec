import threading

import pytest
from running import crawl
from trees import Listed

from ladon import RunConfig, in_thread, run_plugin

REFS = ["a", "b", "c"]


def meeting():
    """A sink whose blocking call returns only once every leaf's has begun."""
    barrier = threading.Barrier(len(REFS))

    def consume(ref, client):
        in_thread(barrier.wait, timeout=60)
        return ref

    return Listed(REFS, consume)


def test_blocking_calls_overlap_under_the_spider():
    assert sorted(record["value"] for record in crawl(meeting()).records) == REFS


def test_blocking_calls_overlap_in_a_sync_runner():
    result = run_plugin(meeting(), None, RunConfig(sync_concurrency=len(REFS)))
    assert (result.leaves_consumed, result.errors) == (len(REFS), ())


@pytest.mark.parametrize("error", [KeyError("x"), StopIteration("x"), TimeoutError("x")], ids=repr)
def test_the_stage_gets_the_functions_own_exception(error):
    def fail():
        raise error

    def consume(ref, client):
        with pytest.raises(type(error)) as raised:
            in_thread(fail)
        return raised.value is error

    assert crawl(Listed(["a"], consume)).records == [{"value": True}]


def test_outside_a_run_it_is_a_plain_call():
    assert in_thread(threading.current_thread) is threading.current_thread()


def test_an_async_function_is_refused():
    async def ask():
        pass

    with pytest.raises(TypeError, match="is async"):
        in_thread(ask)
