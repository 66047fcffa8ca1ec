"""Lets one async implementation serve sync callers too."""

from collections.abc import Coroutine
from typing import Any


def finish_now[T](work: Coroutine[Any, Any, T]) -> T:
    """The value of a coroutine that never has to wait."""
    try:
        work.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    work.close()
    raise TypeError("a sync call reached an async function")
