"""A hash of the code that makes a job's records. An update reuses only what the same code made."""

import ast
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from ladon.version import __version__

_OURS = ("ladon", "ladon_scrapy")
_CONSTANTS = (str, bytes, int, float, tuple)


def fingerprint(parts: Iterable[object], components: Iterable[object], settings: object) -> int:
    """``parts`` are the adapter's classes, functions and modules.

    Their modules' source counts, and that of all they import from their own package or from
    outside the installed libraries. ``components``, such as pipelines, count unless they are of
    such a library. ``settings`` counts by its ``repr``.
    """
    parts = list(parts)
    sources = _Sources({_module_name(part).partition(".")[0] for part in parts})
    texts = [__version__, repr(settings)]
    for part in (*parts, *components):
        module = _module_name(part)
        texts.append(f"{module} {getattr(part, '__qualname__', '')}")
        if sources.is_own(module):
            sources.add(module)
            # What runs may be older than its file, and a notebook's code has no file.
            texts += _compiled(part, set(), is_deep=module not in sources.texts)
    texts += (f"{name} {text}" for name, text in sorted(sources.texts.items()))
    digest = hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=7)
    return int.from_bytes(digest.digest())


def _module_name(part: object) -> str:
    if isinstance(part, ModuleType):
        return part.__name__
    return str(getattr(part, "__module__", None) or type(part).__module__)


class _Sources:
    """Reads modules without importing them, so an import inside a function counts too."""

    def __init__(self, packages: set[str]) -> None:
        self.texts: dict[str, str] = {}
        self._packages = packages
        self._seen: set[str] = set()

    def is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in _OURS or package in sys.stdlib_module_names:
            return False
        if package in self._packages:
            return True
        spec = _find(package)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return any(place and "-packages" not in place for place in places)

    def add(self, module: str) -> None:
        to_do = [module]
        while to_do:
            name = to_do.pop()
            if name in self._seen:
                continue
            self._seen.add(name)
            text, package = _source(name) if name and self.is_own(name) else (None, "")
            if text is not None:
                self.texts[name] = text
                to_do += _imports(text, package)


def _find(name: str) -> ModuleSpec | None:
    parent = name.rpartition(".")[0]
    if not parent:
        module = sys.modules.get(name)
        return getattr(module, "__spec__", None) if module else importlib.util.find_spec(name)
    spec = _find(parent)
    if spec is None or spec.submodule_search_locations is None:
        return None
    return PathFinder.find_spec(name, list(spec.submodule_search_locations))


def _source(name: str) -> tuple[str | None, str]:
    """A module's text if it has one, and the package that its relative imports start from."""
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if file and file.endswith(".py") and Path(file).is_file():
        text = importlib.util.decode_source(Path(file).read_bytes())
        return text, getattr(module, "__package__", None) or ""
    try:
        spec = _find(name)
        if spec is None or not hasattr(spec.loader, "get_source"):
            return None, ""
        return spec.loader.get_source(name), spec.parent or ""  # type: ignore[union-attr]
    except ImportError, KeyError, SyntaxError, UnicodeError:  # it could not be imported now
        return None, ""


def _imports(text: str, package: str) -> Iterator[str]:
    """The names that might be modules. ``from a import b`` gives both ``a`` and ``a.b``."""
    try:
        tree = ast.parse(text)
    except SyntaxError:  # it is not the file that was imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(part for part in (above, node.module) if part)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _compiled(part: object, seen: set[int], *, is_deep: bool) -> Iterator[str]:
    """The bytecode of a class or function. ``is_deep`` adds the globals that it names."""
    part = getattr(part, "__func__", part)
    if id(part) in seen:
        return
    seen.add(id(part))
    if isinstance(part, type):
        classes = [cls for cls in part.__mro__ if cls.__module__ == part.__module__]
        for name, member in (pair for cls in classes for pair in vars(cls).items()):
            if isinstance(member, FunctionType | staticmethod | classmethod):
                yield from _compiled(member, seen, is_deep=is_deep)
            elif is_deep and _is_constant(member) and not name.startswith("__"):
                yield f"{name} {member!r}"
    elif isinstance(part, FunctionType):
        function = inspect.unwrap(part)
        codes = list(_nested(getattr(function, "__code__", part.__code__)))
        for code in codes:
            yield repr((code.co_code, code.co_names, _constants(code)))
        names = [name for code in codes for name in code.co_names] if is_deep else []
        for name in names:
            value = getattr(function, "__globals__", {}).get(name)
            if _is_constant(value):
                yield f"{name} {value!r}"
            elif isinstance(value, type | FunctionType) and value.__module__ == part.__module__:
                yield from _compiled(value, seen, is_deep=True)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constants(code: CodeType) -> list[object]:
    """A set's order differs between processes."""
    return [
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for constant in code.co_consts
        if not isinstance(constant, CodeType)
    ]
