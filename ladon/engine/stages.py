"""A plugin as the engine sees it: async functions with checked results, and their declarations."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any, Self

from ladon.base.errors import ExplainedError
from ladon.engine.config import RunConfig
from ladon.engine.drivers import Driver
from ladon.engine.greenlets import GreenletPool
from ladon.plugins.models import Expansion

AsyncCall = Callable[..., Awaitable[Any]]
_METHODS = {"source": "discover", "expanders": "expand", "sink": "consume"}


class WrongTypeError(ExplainedError, TypeError):
    """A plugin, or what one of its stages returned, does not have the protocol's shape."""


def is_async(function: object) -> bool:
    if not (inspect.isroutine(function) or isinstance(function, partial)):
        function = type(function).__call__
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def check_plugin(plugin: Any, parts: Sequence[str] = tuple(_METHODS)) -> None:
    """Raise unless the plugin has a name and these parts."""
    kind = type(plugin).__name__
    if "expanders" in parts and getattr(plugin, "sink", None) is None:  # its pages give records
        parts = [part for part in parts if part != "sink"]
    if missing := [part for part in ("name", *parts) if not hasattr(plugin, part)]:
        raise WrongTypeError(f"{kind} is not a plugin: it has no {', '.join(missing)}")
    if "expanders" in parts and not isinstance(plugin.expanders, Sequence):
        raise WrongTypeError(f"{kind}.expanders must be a list, got {plugin.expanders!r}")
    if "expanders" in parts and not plugin.expanders:
        raise ValueError(f"plugin '{plugin.name}' has no expanders configured")
    for part in parts:
        for stage in plugin.expanders if part == "expanders" else [getattr(plugin, part)]:
            if not callable(getattr(stage, _METHODS[part], None)):
                raise WrongTypeError(f"{kind}.{part}: {stage!r} has no {_METHODS[part]}() method")


def declared(*owners: object) -> bool | None:
    """The ``concurrent`` attribute of the first of these that has one."""
    values = (getattr(owner, "concurrent", None) for owner in owners)
    return next((value for value in values if isinstance(value, bool)), None)


class Caller:
    """Calls the user's functions, sync or async. With ``overlap``, sync ones run in greenlets."""

    def __init__(self, driver: Driver, *, overlap: bool = True, allow_async: bool = True) -> None:
        self.driver = driver
        self._pool = GreenletPool(driver) if overlap else None
        self._allow_async = allow_async

    def adapt(self, function: Any, label: str) -> AsyncCall:
        if is_async(function):
            self._check_async_is_allowed(label)
            if not inspect.isasyncgenfunction(function):
                return function  # type: ignore[no-any-return]

        async def call(*args: Any) -> Any:
            value = await self._pool.call(function, *args) if self._pool else function(*args)
            if hasattr(type(value), "__await__"):  # a lambda or decorator around an async function
                if not self._allow_async and inspect.iscoroutine(value):
                    value.close()
                self._check_async_is_allowed(label)
                return await value
            return value

        return call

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
        return self.adapt(function, label)

    async def listed(self, values: Any, complaint: str) -> list[object]:
        """A copy, since a stage may use its list again. A generator may call the client."""
        if type(values) in (list, tuple):
            return list(values)
        if isinstance(values, AsyncIterable):
            return [value async for value in values]
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise WrongTypeError(f"{complaint}, got {type(values).__name__}")
        if self._pool is None or isinstance(values, Sequence):
            return list(values)
        return await self._pool.call(list, values)  # type: ignore[no-any-return]

    def _check_async_is_allowed(self, label: str) -> None:
        if not self._allow_async:
            raise WrongTypeError(f"{label} is async, so it needs a runner of ladon.async_runner")


@dataclass(frozen=True, slots=True)
class Stage:
    role: str
    """The method's name: discover, expand, consume or start_session."""
    run: Callable[[object], Awaitable[Any]]
    """Takes a ref. A source or an expander gives an ``Expansion``, and a sink its records."""
    concurrent: bool = False
    """Whether its calls may overlap with each other."""
    is_async: bool = False


def constant_stage(role: str, expansion: Expansion) -> Stage:
    async def run(_: object) -> Expansion:
        return expansion

    return Stage(role, run)


@dataclass(frozen=True)
class Stages:
    name: str
    source: Stage
    expanders: Sequence[Stage]
    sink: Stage | None
    """``None`` in a dry pass."""
    independent: bool | None
    """Whether calls of different stages and roots may overlap. ``None`` if nobody has said."""
    start_session: Stage | None = None
    unique: bool = False
    """Whether a leaf without a key has its URL for one."""
    record_key: tuple[str, ...] = ()
    """The fields that identify a record."""
    incremental: bool = False
    """Whether its listings may leave out what has not changed."""

    @classmethod
    def of(
        cls,
        plugin: Any,
        client: object,
        caller: Caller,
        config: RunConfig,
        *,
        roots: Sequence[object] | None = None,
        plan: Expansion | None = None,
        dry: bool = False,
    ) -> Self:
        """``roots`` stands in for the plugin's source, and ``plan`` for its expanders too."""
        roots = roots if plan is None else ["plan"]
        needs = {"source": roots is None, "expanders": plan is None, "sink": not dry}
        check_plugin(plugin, [part for part, needed in needs.items() if needed])

        def stage(owner: object, role: str) -> Stage:
            function, label = getattr(owner, role), f"{type(owner).__name__}.{role}"
            run = partial(_RUNS[role], caller.adapt(function, label), client, caller, label)
            awaits = is_async(function) or is_async(inspect.unwrap(function))
            if (concurrent := declared(owner, plugin)) is None:
                overlaps = role == "consume" and (awaits or config.sync_concurrency > 1)
                concurrent = config.concurrent or overlaps
            return Stage(role, run, concurrent, awaits)

        sink = getattr(plugin, "sink", None)
        return cls(
            plugin.name,
            stage(plugin.source, "discover")
            if roots is None
            else constant_stage("discover", Expansion(None, roots)),
            [stage(expander, "expand") for expander in plugin.expanders]
            if plan is None
            else [constant_stage("expand", plan)],
            None if dry else _NO_SINK if sink is None else stage(sink, "consume"),
            declared(plugin, config if config.concurrent else None),
            stage(plugin, "start_session") if hasattr(plugin, "start_session") else None,
            config.unique or getattr(plugin, "unique", None) is True,
            tuple(config.key) or _record_key(plugin),
            getattr(plugin, "incremental", None) is True,
        )


def _record_key(plugin: object) -> tuple[str, ...]:
    key = getattr(plugin, "record_key", None) or ()
    fields = (key,) if isinstance(key, str) else key
    if not isinstance(fields, list | tuple) or not all(isinstance(name, str) for name in fields):
        raise WrongTypeError(
            f"{type(plugin).__name__}.record_key must be a field's name or a tuple of names, "
            f"got {key!r}"
        )
    return tuple(fields)


async def _discover(call: AsyncCall, client: object, caller: Caller, label: str, _: object) -> Any:
    found = await call(client)
    return Expansion(None, await caller.listed(found, f"{label} must return a list of refs"))


async def _expand(call: AsyncCall, client: object, caller: Caller, label: str, ref: object) -> Any:
    if not isinstance(found := await call(ref, client), Expansion):
        raise WrongTypeError(f"{label} must return an Expansion, got {type(found).__name__}")
    refs = await caller.listed(found.child_refs, f"{label}: child_refs must be a list of refs")
    if found.follow == () and found.records == ():
        return Expansion(found.record, refs)
    follow = await caller.listed(found.follow, f"{label}: follow must be a list of refs")
    records = await caller.listed(found.records, f"{label}: records must be a list of records")
    return Expansion(found.record, refs, follow, records)


async def _consume(call: AsyncCall, client: object, caller: Caller, label: str, ref: object) -> Any:
    value = await call(ref, client)
    if isinstance(value, GeneratorType | AsyncGeneratorType):
        return await caller.listed(value, label)
    return (value,)


async def _log_in(call: AsyncCall, client: object, caller: Caller, label: str, _: object) -> Any:
    await call(client)


async def _no_sink(ref: object) -> Any:
    raise WrongTypeError("the plugin has no sink, yet its last expander lists child_refs")


_RUNS = {"discover": _discover, "expand": _expand, "consume": _consume, "start_session": _log_in}
_NO_SINK = Stage("consume", _no_sink)
