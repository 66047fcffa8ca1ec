"""Finds, in its code, what a stage sets for later use on the faith that calls come one by one.

This cannot wait until it is seen to happen: by then the next root's expansion is under way.
"""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from ladon.engine.state_watch import package_of, with_inner


class Habits:
    """The attributes and globals that a stage's method, and the helpers it names, set and read."""

    def __init__(self, stage: object, method: str) -> None:
        held = getattr(stage, "__dict__", {}).values()
        self.owners = [stage, *(value for value in held if _is_own_object(value, stage))]
        self.attributes: set[str] = set()
        self.globals: set[str] = set()
        self.reads: set[str] = set()
        entry = inspect.unwrap(getattr(stage, method))
        todo, seen = [getattr(entry, "__func__", entry)], set()
        while todo:
            if isinstance(function := todo.pop(), FunctionType) and function not in seen:
                seen.add(function)
                for code in with_inner(function.__code__):
                    self._note(code)
                    todo += self._helpers(function, code)

    def _note(self, code: CodeType) -> None:
        from_self = False  # whether the value on top of the stack is self or hangs from it
        for step in dis.get_instructions(code):
            if step.opname == "STORE_GLOBAL":
                self.globals.add(step.argval)
            elif step.opname == "STORE_ATTR" and from_self:  # and so not a counter's +=
                self.attributes.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL"):
                self.reads.add(step.argval)
            if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
                from_self = (
                    step.argval[-1] if type(step.argval) is tuple else step.argval
                ) == "self"
            elif step.opname not in ("LOAD_ATTR", "EXTENDED_ARG"):
                from_self = False

    def _helpers(self, function: FunctionType, code: CodeType) -> Iterator[object]:
        for name in code.co_names:
            members = (inspect.getattr_static(type(owner), name, None) for owner in self.owners)
            for helper in (function.__globals__.get(name), *members):
                helper = helper.fget if isinstance(helper, property) else helper
                if isinstance(helper, FunctionType) and package_of(helper) == package_of(function):
                    yield helper

    @property
    def keeps_state(self) -> bool:
        return bool((self.attributes | self.globals) & self.reads)

    def handed_to(self, later: "Habits") -> set[str]:
        """The names that this stage sets, and a later one reads without setting them itself."""
        shared = set(map(id, self.owners)) & set(map(id, later.owners))
        names = self.globals | (self.attributes if shared else set())
        return names & (later.reads - later.attributes - later.globals)


def _is_own_object(value: object, stage: object) -> bool:
    if isinstance(value, type | ModuleType | FunctionType):
        return False
    return package_of(type(value)) in (package_of(type(stage)), "types")
