"""Plugins and callbacks by name."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ladon.base.errors import UsageError, nearest
from ladon.engine.stages import Caller, check_plugin
from ladon.plugins.models import GivenUrl, Ref


def load(spec: object, argument: str) -> Any:
    """The object that ``pkg.mod:Name`` or ``file.py:Name`` names. An object is its own name."""
    if not isinstance(spec, str):
        return spec
    found: Any = load_module(spec, argument)
    module_name, name = found.__name__, spec.rpartition(":")[2].strip()
    for part in name.split("."):
        if not hasattr(found, part):
            known = [known for known in dir(found) if not known.startswith("_")]
            raise UsageError(f"{argument}: {module_name} has no {name!r}{nearest(part, known)}")
        found = getattr(found, part)
    return found


def load_module(spec: str, argument: str) -> ModuleType:
    """The module of such a name."""
    module_name, colon, name = (part.strip() for part in spec.rpartition(":"))
    if module_name.endswith(".py") and (path := Path(module_name).expanduser()).is_file():
        module_name = _module_of(path.resolve(), argument)
    elif module_name.endswith(".py"):
        raise UsageError(f"{argument}: there is no file {module_name}")
    if not (colon and name and all(part.isidentifier() for part in module_name.split("."))):
        raise UsageError(
            f"{argument} must look like package.module:Name or file.py:Name, got {spec!r}"
        )
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UsageError(f"{argument}: cannot import {module_name}: {error}") from None


def _module_of(path: Path, argument: str) -> str:
    """Make a file importable under its usual name, by which jobs and plans know its classes."""
    parts, folder = [path.stem], path.parent
    while (folder / "__init__.py").is_file():
        parts, folder = [folder.name, *parts], folder.parent
    if not all(part.isidentifier() for part in parts):
        raise UsageError(
            f"{argument}: {'.'.join(parts)!r} cannot name a module; rename {path.name}"
        )
    sys.path.insert(0, str(folder))
    found = importlib.util.find_spec(name := ".".join(parts))
    if found is None or found.origin is None or Path(found.origin).resolve() != path:
        raise UsageError(f"{argument}: another module is named {name}; rename {path.name}")
    return name


async def construct(spec: object, plugin_args: Any, client: object, caller: Caller) -> Any:
    """The plugin. It is built in a greenlet, so its constructor may use the client."""
    plugin = await caller.adapt(_build, "the constructor")(
        load(spec, "plugin"), plugin_args, client
    )
    try:
        check_plugin(plugin)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    return plugin


def _build(plugin: Any, arguments: Mapping[str, Any], client: object) -> Any:
    if not isinstance(plugin, type):
        if arguments:
            raise UsageError("plugin_args needs a plugin class, and this plugin is an instance")
        return plugin
    try:
        signature = inspect.signature(plugin)
    except ValueError:
        raise UsageError(f"{plugin.__name__} is not a plugin: it is a built-in class") from None
    if _takes_client(plugin):
        arguments = {**arguments, "client": client}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UsageError(
            f"cannot construct {plugin.__name__}{_names(signature)}: {error}. "
            "Its arguments go in plugin_args, as a JSON object."
        ) from None
    return plugin(**arguments)


def _takes_client(cls: type) -> bool:
    """A constructor with ``**kwargs`` is taken to pass them on to its base's."""
    for base in cls.__mro__[:-1]:
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            parameters = inspect.signature(constructor).parameters
            if "client" in parameters:
                return True
            if all(
                parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()
            ):
                return False
    return "client" in inspect.signature(cls).parameters


def _names(signature: inspect.Signature) -> str:
    return f"({', '.join(signature.parameters)})"


def typed_refs(urls: Sequence[str], stage_method: Any) -> Sequence[object]:
    """URLs that the user typed, as the kind of ref that the stage's parameter is annotated with."""
    first = next(iter(inspect.signature(stage_method).parameters.values()), None)
    annotation = first.annotation if first else None
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    if re.match(r"""['"]?(\w+\.)*Ref\b""", text):
        return [Ref(url, {}) for url in urls]
    return urls if text.strip("'\"") == "str" else list(map(GivenUrl, urls))
