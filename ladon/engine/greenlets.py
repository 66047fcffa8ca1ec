"""Runs sync adapter code in greenlets, so that calls overlap while they wait in the client.

All of it stays on one thread, and only one call runs at any moment. A call that waits in the
middle of using shared state keeps the floor: no other runs until it has returned.
"""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from ladon.engine.drivers import Driver
from ladon.engine.state_watch import StateWatch

T = TypeVar("T")
logger = logging.getLogger(__name__)

# A stage seen with state in use this often is taken to use it always: an assignment of the value
# that an attribute already has leaves nothing to see.
_HABIT = 3


class Fiber(greenlet):  # type: ignore[misc]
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
            function, args = self._to_parent(outcome)

    def wait(self, awaitable: Awaitable[T]) -> T:
        """Let other calls run until the awaitable is done."""
        self.waiting = True
        value: T = self._to_parent(awaitable)
        return value

    def result_of(self, future: Future[T]) -> T:
        return self.wait(self.driver.wait(future))

    def _to_parent(self, message: object) -> Any:
        assert self.parent is not None
        return self.parent.switch(message)


def current_fiber() -> Fiber | None:
    current = getcurrent()
    return current if isinstance(current, Fiber) else None


class Floor:
    """The right to run adapter code. It is free to all until one call takes it for itself."""

    def __init__(self, driver: Driver) -> None:
        self.holder: object = None
        self._driver = driver
        self._line: deque[tuple[object, Future[None]]] = deque()

    async def wait(self, caller: object) -> None:
        """Stand in line, and come back as the holder."""
        turn: Future[None] = Future()
        self._line.append((caller, turn))
        try:
            await self._driver.wait(turn)
        except BaseException:
            turn.cancel()
            self.leave(caller)
            raise

    def leave(self, caller: object) -> None:
        if self.holder is not caller:
            return
        self.holder = None
        while self._line and self.holder is None:
            caller, turn = self._line.popleft()
            if turn.set_running_or_notify_cancel():
                self.holder = caller
                turn.set_result(None)


class FiberStage:
    """One sync function as an async one. ``concurrent`` overrides what is guessed from state."""

    def __init__(
        self,
        function: Callable[..., Any],
        label: str,
        driver: Driver,
        floor: Floor,
        concurrent: bool | None,
    ) -> None:
        self._function = function
        self._label = label
        self._driver = driver
        self._floor = floor
        self._watch = StateWatch(function) if concurrent is None else None
        self._times_in_use = _HABIT if concurrent is False else 0
        self._idle: list[Fiber] = []

    async def __call__(self, *args: Any) -> Any:
        floor, watch = self._floor, self._watch
        if floor.holder is not None:
            await floor.wait(args)
        fiber = self._idle.pop() if self._idle else Fiber()
        fiber.driver, fiber.parent = self._driver, getcurrent()
        fiber.gr_context = getcurrent().gr_context
        keeps_floor = False
        try:
            if watch:
                watch.reset()
            message = fiber.switch(self._function, args)
            while fiber.waiting:
                keeps_floor = keeps_floor or self._must_keep_floor()
                if keeps_floor:
                    floor.holder = args
                else:
                    floor.leave(args)
                try:
                    value = await message
                    if floor.holder is not None and not keeps_floor:
                        await floor.wait(args)
                except GeneratorExit as error:
                    fiber.throw(error)  # a closing coroutine may not wait again
                    raise
                except BaseException as error:
                    message = fiber.throw(error)
                else:
                    if watch and not keeps_floor:
                        watch.reset()
                    message = fiber.switch(value)
        finally:
            floor.leave(args)
        self._idle.append(fiber)
        if message[1] is not None:
            raise message[1]
        return message[0]

    def _must_keep_floor(self) -> bool:
        if self._times_in_use >= _HABIT:
            return True
        if self._watch is None or not self._watch.in_use():
            return False
        self._times_in_use += 1
        if self._times_in_use == 1:
            logger.warning(
                "%s keeps state or holds a lock across a request, so such calls run one at a "
                "time. If they may overlap, set `concurrent = True` on the stage.",
                self._label,
            )
        return True
