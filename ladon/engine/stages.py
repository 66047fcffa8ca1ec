"""A plugin as the traversal sees it: three kinds of async function with checked results."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, Self

from ladon.base.errors import ExplainedError
from ladon.engine.drivers import Driver
from ladon.engine.greenlets import FiberStage, Floor
from ladon.engine.handover import Habits
from ladon.plugins.models import Expansion

AsyncCall = Callable[..., Awaitable[Any]]
logger = logging.getLogger(__name__)
_OVERRULE = "If they may overlap, set `concurrent = True` on the stage."


class WrongTypeError(ExplainedError, TypeError):
    """A plugin, or what one of its stages returned, does not have the protocol's shape."""


def is_async(function: object) -> bool:
    if not (inspect.isroutine(function) or isinstance(function, partial)):
        function = type(function).__call__
    return inspect.iscoroutinefunction(function)


def check_plugin(plugin: Any, parts: Sequence[str] = ("source", "expanders", "sink")) -> None:
    """Raise unless the plugin has a name and these parts."""
    kind = type(plugin).__name__
    if missing := [part for part in ("name", *parts) if not hasattr(plugin, part)]:
        raise WrongTypeError(f"{kind} is not a plugin: it has no {', '.join(missing)}")
    if "expanders" in parts and not isinstance(plugin.expanders, Sequence):
        raise WrongTypeError(f"{kind}.expanders must be a list, got {plugin.expanders!r}")
    if "expanders" in parts and not plugin.expanders:
        raise ValueError(f"plugin '{plugin.name}' has no expanders configured")
    for part in parts:
        method = {"source": "discover", "expanders": "expand", "sink": "consume"}[part]
        for stage in plugin.expanders if part == "expanders" else [getattr(plugin, part)]:
            if not callable(getattr(stage, method, None)):
                raise WrongTypeError(f"{kind}.{part}: {stage!r} has no {method}() method")


def declared_concurrent(plugin: object, stage: object) -> bool | None:
    declared = getattr(stage, "concurrent", getattr(plugin, "concurrent", None))
    return declared if isinstance(declared, bool) else None


def _hands_over(plugin: Any) -> bool:
    """Whether an expander leaves state for later stages, which the next root would overwrite."""
    chain = [*((stage, "expand") for stage in plugin.expanders), (plugin.sink, "consume")]
    habits = [Habits(stage, method) for stage, method in chain]
    for (first, earlier), (_, later) in combinations(zip(chain, habits, strict=True), 2):
        if declared_concurrent(plugin, first[0]) is not True and (
            names := earlier.handed_to(later)
        ):
            logger.warning(
                "%s.expand sets %s for a later stage, so roots run one at a time. %s",
                type(first[0]).__name__,
                ", ".join(sorted(names)),
                _OVERRULE,
            )
            return True
    return False


class Caller:
    """Makes async functions of a plugin's stages and of callbacks.

    With ``overlap``, sync functions run in fibers. Without it they run to their end.
    """

    def __init__(self, driver: Driver, *, overlap: bool, allow_async: bool) -> None:
        self._driver = driver
        self._overlap = overlap
        self._allow_async = allow_async
        self._floor = Floor(driver)
        self.saw_async_stage = False

    def stage(self, plugin: object, stage: object, method: str) -> AsyncCall:
        concurrent = declared_concurrent(plugin, stage)
        label = f"{type(stage).__name__}.{method}"
        function = getattr(stage, method)
        self.saw_async_stage |= is_async(function) or is_async(inspect.unwrap(function))
        # An async sink expects company. An async expander may have been written without any.
        if (
            concurrent is None
            and method == "expand"
            and is_async(function)
            and Habits(stage, method).keeps_state
        ):
            logger.warning("%s keeps state, so its calls run one at a time. %s", label, _OVERRULE)
            concurrent = False
        if inspect.isgeneratorfunction(function):  # its requests are made as it is read
            function = partial(_exhaust, function)
        return self.adapt(function, label, concurrent)

    def callback(self, function: Any, label: str) -> AsyncCall:
        if not callable(function):
            raise WrongTypeError(f"{label} must be a function, got {type(function).__name__}")
        try:
            inspect.signature(function).bind(None, None)
        except TypeError as error:
            second = "parent_record" if label == "on_leaf" else "leaf_ref"
            raise WrongTypeError(f"{label} must take (record, {second}): {error}") from None
        except ValueError:  # a built-in with no signature
            pass
        # Callbacks change state by nature. If one calls the client, it does not let others in.
        return self.adapt(function, label, None if is_async(function) else False)

    def adapt(self, function: Any, label: str, concurrent: bool | None = None) -> AsyncCall:
        if is_async(function):
            self._check_async_is_allowed(label)
            return self._in_turn(function) if concurrent is False else function
        fiber = self._overlap and FiberStage(function, label, self._driver, self._floor, concurrent)

        async def call(*args: Any) -> Any:
            value = await fiber(*args) if fiber else function(*args)
            if hasattr(type(value), "__await__"):  # a lambda or decorator around an async function
                if not self._allow_async and inspect.iscoroutine(value):
                    value.close()
                self._check_async_is_allowed(label)
                return await value
            return value

        return call

    def _check_async_is_allowed(self, label: str) -> None:
        if not self._allow_async:
            raise WrongTypeError(f"{label} is async, so it needs a runner of ladon.async_runner")

    def _in_turn(self, function: AsyncCall) -> AsyncCall:
        floor = Floor(self._driver)

        async def call(*args: Any) -> Any:
            if floor.holder is not None:
                await floor.wait(args)
            floor.holder = args
            try:
                return await function(*args)
            finally:
                floor.leave(args)

        return call


@dataclass(frozen=True)
class Stages:
    """What the traversal calls. Without ``consume`` it is a dry pass."""

    name: str
    discover: Callable[[], Awaitable[Sequence[object]]]
    expanders: Sequence[Callable[[object], Awaitable[Expansion]]]
    consume: Callable[[object], Awaitable[object]] | None
    hands_over: bool = False
    """Later stages need state that only the latest call of an expander has left."""
    root_by_root: bool = False

    @classmethod
    def of(
        cls,
        plugin: Any,
        client: object,
        caller: Caller,
        *,
        roots: Sequence[object] | None = None,
        plan: Expansion | None = None,
        dry: bool = False,
    ) -> Self:
        """``roots`` stands in for the plugin's source, and ``plan`` for its expanders too."""
        if plan is not None:
            roots = ["plan"]
        needs = {"source": roots is None, "expanders": plan is None, "sink": not dry}
        check_plugin(plugin, [part for part, needed in needs.items() if needed])
        stages = cls(
            plugin.name,
            _discovery(plugin, client, caller) if roots is None else _constant(roots),
            [_constant(plan)]
            if plan is not None
            else [_expansion(plugin, stage, client, caller) for stage in plugin.expanders],
            None,
        )
        if dry:
            return stages
        consume = caller.stage(plugin, plugin.sink, "consume")
        hands_over = plan is None and _hands_over(plugin)
        return replace(
            stages,
            consume=lambda ref: consume(ref, client),
            hands_over=hands_over,
            root_by_root=hands_over or getattr(plugin, "concurrent", None) is False,
        )


def _exhaust(function: Callable[..., Iterable[object]], *args: object) -> list[object]:
    return list(function(*args))


def _constant(value: object) -> AsyncCall:
    async def call(*_: object) -> object:
        return value

    return call


def _discovery(plugin: Any, client: object, caller: Caller) -> AsyncCall:
    source = plugin.source
    discover = caller.stage(plugin, source, "discover")

    async def call() -> Sequence[object]:
        return _refs(await discover(client), f"{type(source).__name__}.discover must return")

    return call


def _expansion(plugin: Any, expander: object, client: object, caller: Caller) -> AsyncCall:
    expand = caller.stage(plugin, expander, "expand")
    label = f"{type(expander).__name__}.expand"

    async def call(ref: object) -> Expansion:
        result = await expand(ref, client)
        if not isinstance(result, Expansion):
            raise WrongTypeError(f"{label} must return an Expansion, got {type(result).__name__}")
        return Expansion(result.record, _refs(result.child_refs, f"{label}: child_refs must be"))

    return call


def _refs(value: Any, complaint: str) -> list[object]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise WrongTypeError(f"{complaint} a list of refs, got {type(value).__name__}")
    return list(value)  # a copy, since a stage may use its list again
