"""Notices when a sync stage is in the middle of using state that other calls share."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import is_
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from ladon.networking.policy import HostControls

_LOCK, _RLOCK = type(threading.Lock()), type(threading.RLock())
_VALUES = (str, bytes, int, float, type(None), frozenset)
_CONTAINERS = (dict, list, set, deque, bytearray)
# Of the standard library, only these have objects whose attributes are a program's own state.
_STATEFUL_STDLIB = {"argparse", "collections", "queue", "threading", "types"}
_MOST_OBJECTS = 2000
_MOST_MEMBERS = 64  # a longer container is watched by its length


class StateWatch:
    """Watches what a function can reach: its object, closure, defaults and the globals it names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._survey()

    def reset(self) -> None:
        """Take the state as it is now as unchanged."""
        if self._readers and self._differs():
            self._survey()

    def in_use(self) -> bool:
        """Whether the state has changed since ``reset``, or one of its locks is held."""
        if self._readers and self._differs():
            return True
        return bool(self._locks) and any(map(_is_held, self._locks))

    def _read(self) -> list[object]:
        values: list[object] = []
        for reader in self._readers:
            values += reader()
        return values

    def _differs(self) -> bool:
        now = self._read()
        return (
            len(now) != len(self._values)
            or not all(map(is_, now, self._values))
            or list(map(len, self._sized)) != self._lengths
        )

    def _survey(self) -> None:
        self._readers: list[Callable[[], Collection[object]]] = []
        self._sized: list[Collection[object]] = []
        self._locks: list[Any] = []
        self._packages: set[str] = set()
        todo: deque[object] = deque([self._function])
        seen: dict[int, object] = {}
        while todo and len(seen) < _MOST_OBJECTS:
            thing = todo.popleft()
            if not isinstance(thing, _VALUES) and id(thing) not in seen:
                seen[id(thing)] = thing
                todo.extend(self._watch(thing))
        self._values = self._read()
        self._lengths = list(map(len, self._sized))

    def _watch(self, thing: Any) -> Iterator[object]:
        """Start watching one object, and yield those that it leads to."""
        if isinstance(thing, _LOCK | _RLOCK):
            self._locks.append(thing)
        elif isinstance(thing, MethodType):
            self._packages.add(package_of(thing.__func__))
            yield from (thing.__self__, thing.__func__)
        elif isinstance(thing, partial):
            yield from (thing.func, *thing.args, *thing.keywords.values())
        elif isinstance(thing, staticmethod | classmethod):
            yield thing.__func__
        elif isinstance(thing, FunctionType):
            yield from self._watch_function(thing)
        elif isinstance(thing, type):
            yield from self._watch_class(thing)
        elif isinstance(thing, tuple):
            yield from thing[:_MOST_MEMBERS]
        elif isinstance(thing, _CONTAINERS):
            self._sized.append(thing)
            members = thing.values if isinstance(thing, dict) else lambda: thing
            yield from self._add(members if len(thing) <= _MOST_MEMBERS else tuple)
        elif isinstance(thing, threading.local):
            yield vars(thing)
        elif _is_adapter_state(thing):
            if hasattr(thing, "__dict__"):
                yield from self._add(vars(thing).values)
            if slots := _slots(type(thing)):
                yield from self._add(lambda: [getattr(thing, name, None) for name in slots])
            yield type(thing)

    def _watch_class(self, cls: type) -> Iterator[object]:
        for base in cls.__mro__:
            if package_of(base) in self._packages:
                members = {k: v for k, v in vars(base).items() if not k.startswith(("__", "_abc"))}
                yield from members.values()
                names = [k for k, v in members.items() if not hasattr(v, "__get__")]
                yield from self._add_names(vars(base), names)

    def _watch_function(self, function: FunctionType) -> Iterator[object]:
        if wrapped := getattr(function, "__wrapped__", None):
            yield wrapped
        if cells := function.__closure__:
            yield from self._add(lambda: [_content(cell) for cell in cells])
        if not self._packages:
            self._packages.add(package_of(function))
        if package_of(function) not in self._packages:
            return
        yield from function.__defaults__ or ()
        names = {name for code in with_inner(function.__code__) for name in code.co_names}
        modules = [m for n in names if isinstance(m := function.__globals__.get(n), ModuleType)]
        own = [vars(m) for m in modules if m.__name__.partition(".")[0] in self._packages]
        for space in (function.__globals__, *own):
            used = [n for n in names & space.keys() if not isinstance(space[n], ModuleType)]
            yield from (space[name] for name in used)
            yield from self._add_names(space, [n for n in used if not callable(space[n])])

    def _add_names(self, space: Any, names: list[str]) -> Collection[object]:
        return self._add(lambda: list(map(space.get, names))) if names else ()

    def _add(self, reader: Callable[[], Collection[object]]) -> Collection[object]:
        self._readers.append(reader)
        return list(reader())


def _is_held(lock: Any) -> bool:
    # An RLock has no locked() before Python 3.14.
    return bool(lock.locked() if isinstance(lock, _LOCK) else lock._is_owned())  # noqa: SLF001


def package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _is_adapter_state(thing: object) -> bool:
    package = package_of(type(thing))
    if package in sys.stdlib_module_names and package != "__main__":
        return package in _STATEFUL_STDLIB
    return not isinstance(thing, HostControls)


def _slots(cls: type) -> list[str]:
    members = (member for base in cls.__mro__ for member in vars(base).items())
    return [name for name, value in members if isinstance(value, MemberDescriptorType)]


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return None


def with_inner(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)
