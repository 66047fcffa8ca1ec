"""Where a traversal's records and failures go."""

import logging
import traceback
from collections import Counter
from collections.abc import Sequence

from ladon.base.errors import ExplainedError
from ladon.base.text import one_line, printable, redact
from ladon.engine.calls import CallResult
from ladon.engine.nodes import Branch, Failure, Leaf, Root
from ladon.networking.errors import HttpClientError
from ladon.plugins.errors import PluginError
from ladon.plugins.models import Expansion


class Undelivered(Exception):
    """``deliver`` could not pass a record on, because ``error`` was raised in ``stage``."""

    def __init__(self, stage: str, error: BaseException) -> None:
        super().__init__(stage, error)
        self.stage = stage
        self.error = error


class CrawlListener:
    """Takes every record, and logs failures. Runners and the spider add to that."""

    bug_level = logging.WARNING
    how_to_overlap = "set `concurrent = True` on the plugin"

    def __init__(self, plugin_name: str, logger: logging.Logger) -> None:
        self._plugin_name = plugin_name
        self._logger = logger
        self._warnings: set[str] = set()
        self._tracebacks: Counter[tuple[str, object]] = Counter()

    def discovered(self, refs: Sequence[object]) -> None:
        """These are the roots."""

    def expanded(self, branch: Branch, expansion: Expansion) -> None:
        """A branch has its expansion, from its call or from a job."""

    def planned(self, root: Root) -> None:
        """The root and all before it are expanded. Roots come in order."""

    def listed(self, leaves: Sequence[object]) -> None:
        """A dry pass found these leaves. They come in tree order."""

    def smaller(self, response: object) -> object:
        """What to keep of a response when very many of its kind wait."""
        return response

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self._logger.warning("%s: %s", self._plugin_name, text)

    def kept(self, response: object) -> object:
        """What to keep of a call's response for its children."""
        return None

    async def deliver_extras(self, result: CallResult) -> Sequence[object]:
        """Pass on the items that middlewares made of a page that has no records."""
        return ()

    def raised(self, result: CallResult) -> CallResult:
        """A call ended with an exception. Returns the result to go on with."""
        return result

    async def deliver(self, leaf: Leaf, result: CallResult) -> Sequence[object] | None:
        """Pass records on, and return the items that they became: none if they were dropped.

        ``None`` leaves the leaf pending until the listener calls ``Traversal.settle``.
        """
        return result.records

    def mostly_waiting(self) -> None:
        self._logger.warning(
            "%s makes one call at a time and spends most of it waiting. If its calls share no "
            "state, in objects or in the site's session, %s to overlap them.",
            self._plugin_name,
            self.how_to_overlap,
        )

    def attempted(self, items: Sequence[object]) -> None:
        """A leaf has been counted as saved, with these items, or as dropped or failed."""

    def failed(self, root: Root | None, failure: Failure) -> None:
        error = failure.exception
        where = "" if failure.index is None else f" [{failure.ref}]"
        is_bug = not is_expected(error)
        self._logger.log(
            self.bug_level if is_bug else logging.WARNING,
            "%s%s",
            one_line(f"{failure}{where}"),
            self._traceback(error) if is_bug else "",
            extra={
                "plugin": self._plugin_name,
                "ref_index": failure.index,
                "error": redact(str(error)),
                "error_type": error_type(error),
            },
        )

    def _traceback(self, error: BaseException) -> str:
        """As text, since ``exc_info`` would show the passwords in its messages."""
        if isinstance(error, RelayedError):
            place: object = tuple(line for line in error.trace.split("\n") if line[:6] == "  File")
        else:
            place = tuple((f.f_code, line) for f, line in traceback.walk_tb(error.__traceback__))
        self._tracebacks[key := (error_type(error), place)] += 1
        if (count := self._tracebacks[key]) > 1:
            return f" (the same {key[0]} as above, {count} times so far)"
        return "\n" + printable(format_traceback(error))


class RelayedError(Exception):
    """An exception from another process or an earlier run, of which the text is left."""

    def __init__(self, kind: str, message: str, trace: str, expected: bool = False) -> None:
        super().__init__(kind, message, trace, expected)
        self.kind, self.message, self.trace, self.expected = self.args

    def __str__(self) -> str:
        return str(self.message)


def is_expected(error: BaseException) -> bool:
    """Whether this is trouble that crawls meet, rather than a bug that needs its traceback."""
    if isinstance(error, RelayedError):
        return bool(error.expected)
    return isinstance(error, PluginError | HttpClientError)


def error_type(error: BaseException) -> str:
    return str(error.kind) if isinstance(error, RelayedError) else type(error).__name__


def format_traceback(error: BaseException) -> str:
    if isinstance(error, RelayedError):
        return str(error.trace)
    return redact("".join(traceback.format_exception(error)).rstrip())


def describe(error: BaseException) -> str:
    """One line for what is understood, and the traceback for a bug."""
    if isinstance(error, ExplainedError):
        return redact(str(error))
    kind, text = error_type(error), str(error)
    if is_expected(error):
        return redact(f"{text} ({kind})" if text else kind)
    return redact(f"{kind}: {text}\n{format_traceback(error)}")
