"""What the driver's stages have set up for later ones: cookies, crawl delays and attributes.

A plugin may log in while it discovers, or note a section's name for its sink. Each worker has a
client and a plugin of its own, so the driver sends it what has changed since they were built.
"""

import io
import pickle
from contextlib import suppress
from typing import Any

from ladon.networking.policy import Policy

_LARGEST = 256 * 1024
"""Of one attribute, pickled. They are compared after each root, so this bounds a root's cost."""

Changes = dict[tuple[Any, ...], bytes | None]
"""Pickled values by what they are the value of. ``None`` removes one."""


class UnsendableError(Exception):
    """A stage has given an attribute a value that cannot be copied to the workers."""


class _Buffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _LARGEST:
            raise ValueError(f"it is over {_LARGEST // 1024} KiB")
        return super().write(data)


class PluginState:
    def __init__(self, plugin: Any, client: object, policy: Policy) -> None:
        self._policy = policy
        stages = [getattr(plugin, "sink", None), *plugin.expanders, plugin.source]
        self._parts = [client, policy.cookies, *stages, plugin]
        """Pickles refer to these by position, since each process has its own."""
        self._positions: dict[int, int] = {}
        for position, part in enumerate(self._parts):
            if part is not None:
                self._positions.setdefault(id(part), position)
        self._owners: dict[int, object] = {}
        self._known: Changes = {}
        self._own: dict[tuple[Any, ...], object] = {}

    def watch(self, stages: list[object]) -> None:
        """Note the state as it is now. Only what these stages can reach is of interest."""
        self._owners = {self._positions[id(stage)]: stage for stage in stages if stage is not None}
        self._own = {}
        self._known = self._snapshot(is_first=True)

    def changes(self) -> Changes:
        """What has changed since the last call, or since ``watch``."""
        before, self._known = self._known, self._snapshot(is_first=False)
        gone: Changes = dict.fromkeys(before.keys() - self._known.keys())
        return gone | {key: data for key, data in self._known.items() if before.get(key) != data}

    def _snapshot(self, is_first: bool) -> Changes:
        policy, found = self._policy, Changes()
        for cookie in policy.cookies:
            found["cookie", cookie.domain, cookie.path, cookie.name] = pickle.dumps(cookie)
        for host, seconds in policy.crawl_delays.items():
            found["delay", host] = pickle.dumps(seconds)
        done: set[int] = set()
        while left := self._owners.keys() - done:  # an attribute may lead to another stage
            done.add(position := min(left))
            owner = self._owners[position]
            for name, value in _attributes(owner).items():
                if self._own.get(key := ("attribute", position, name), self) is value:
                    continue
                try:
                    found[key] = self._dumps(value)
                except Exception as error:
                    if not is_first:
                        raise UnsendableError(f"{type(owner).__name__}.{name}: {error}") from None
                    self._own[key] = value  # such as a connection or a model, which each one builds
        return found

    def _dumps(self, value: object) -> bytes:
        positions, parts, owners = self._positions, self._parts, self._owners

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                if (position := positions.get(id(part))) is not None and position > 1:
                    owners[position] = parts[position]
                return position

        Pickler(buffer := _Buffer(), pickle.HIGHEST_PROTOCOL).dump(value)
        return buffer.getvalue()

    def apply(self, changes: Changes) -> None:
        """Take over the driver's changes, on a worker."""
        parts, policy = self._parts, self._policy

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> object:
                return parts[position]

        for (kind, *where), data in changes.items():
            value = None if data is None else Unpickler(io.BytesIO(data)).load()
            if kind == "attribute" and data is None:
                with suppress(AttributeError):
                    object.__delattr__(parts[where[0]], where[1])
            elif kind == "attribute":
                object.__setattr__(parts[where[0]], where[1], value)
            elif kind == "delay":
                policy.crawl_delays[where[0]] = value or 0.0
            elif value is not None:
                policy.cookies.set_cookie(value)
            else:
                with suppress(KeyError):
                    policy.cookies.clear(*where)


def _attributes(owner: object) -> dict[str, Any]:
    """Those in its ``__dict__`` and those in slots."""
    if isinstance(owner, type):
        return {}
    state: Any = object.__getstate__(owner)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
