"""Runs sync adapter code in greenlets, so that calls overlap while they wait in the client.

All of it stays on one thread, and only one call runs at any moment.
"""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from greenlet import getcurrent, greenlet

from ladon.engine.drivers import Driver


class StageGreenlet(greenlet):  # type: ignore[misc]
    """A greenlet that runs one call after another, because making one costs more than a call."""

    driver: Driver
    waiting = False

    def run(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        while True:
            outcome: tuple[object, BaseException | None]
            try:
                outcome = function(*args), None
            except BaseException as error:
                outcome = None, error
            self.waiting = False
            del function, args
            function, args = self._to_parent(outcome)

    def wait[T](self, awaitable: Awaitable[T]) -> T:
        """Let other calls run until the awaitable is done."""
        self.waiting = True
        value: T = self._to_parent(awaitable)
        return value

    def result_of[T](self, future: Future[T]) -> T:
        return self.wait(self.driver.wait(future))

    def _to_parent(self, message: object) -> Any:
        assert self.parent is not None
        return self.parent.switch(message)


def current_greenlet() -> StageGreenlet | None:
    current = getcurrent()
    return current if isinstance(current, StageGreenlet) else None


class GreenletPool:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._idle: list[StageGreenlet] = []

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a sync function, and await on its behalf whatever it waits for."""
        worker = self._idle.pop() if self._idle else StageGreenlet()
        worker.driver, worker.parent = self._driver, getcurrent()
        worker.gr_context = getcurrent().gr_context
        message = worker.switch(function, args)
        while worker.waiting:
            try:
                value = await message
            except GeneratorExit as error:
                worker.throw(error)  # a closing coroutine may not wait again
                raise
            except BaseException as error:
                message = worker.throw(error)
            else:
                message = worker.switch(value)
        self._idle.append(worker)
        if message[1] is not None:
            raise message[1]
        return message[0]
