"""Blocking work on a thread, so that it holds up no other stage call."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future

from ladon.engine.greenlets import current_greenlet
from ladon.engine.stages import is_async


def in_thread[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """In a sync stage or callback, make a blocking call while the run's other calls go on.

    It returns what the function returns, and raises what it raises. Where calls do not overlap,
    as in a test, it is a plain call. An async stage has ``asyncio.to_thread`` for this.
    """
    if is_async(function):
        raise TypeError(f"in_thread takes a blocking function, but {function!r} is async")
    greenlet = current_greenlet()
    if greenlet is None:
        return function(*args, **kwargs)
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    # Not a pool: the run limits its calls already, and a pool's threads would delay the exit.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="ladon-in-thread", daemon=True).start()
    # A future of asyncio's cannot carry every exception, so this waits for the end and no more.
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    outcome.add_done_callback(lambda _: ended.set_result(None))
    greenlet.result_of(ended)
    return outcome.result()
