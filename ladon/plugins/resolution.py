"""Sinks that try several sources in order, and keep a fallback in case none is accepted."""

import inspect
import logging
import uuid
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any

from ladon.base.coroutines import finish_now
from ladon.base.text import redact
from ladon.networking.errors import HttpClientError
from ladon.networking.tracker import TRACKER, ResponseTracker
from ladon.observability import DecisionEvent, DecisionTracker, NullDecisionTracker
from ladon.plugins.errors import LeafUnavailableError
from ladon.plugins.models import url_of
from ladon.plugins.verdict import FetchPredicate, Predicate, Ruling, Verdict, checked, combine

__all__ = ["AsyncMultiSourceSink", "FetchPredicate", "MultiSourceSink", "Verdict"]

logger = logging.getLogger(__name__)
Resolved = tuple[bytes | None, Any]
_NO_TRACKER = NullDecisionTracker()
# The ruling on the candidate in hand, so that _all_predicates_pass asks no predicate again.
_JUDGED: ContextVar[tuple[bytes, Ruling]] = ContextVar("ladon_judged")


class _Resolver:
    def __init__(
        self,
        sources: Iterable[Any],
        predicates: Iterable[Predicate] = (),
        tracker: DecisionTracker = _NO_TRACKER,
    ) -> None:
        # Mangled names: subclasses commonly have a _sources of their own.
        self.__sources = list(sources)
        self.__predicates = checked(predicates)
        self.__tracker = tracker

    @property
    def sources(self) -> list[Any]:
        """A copy of the sources, in the order in which they are tried."""
        return list(self.__sources)

    def _fetch_from_source(self, source: Any, ref: Any, client: Any) -> Any:
        """The source's bytes for this ref, or nothing."""
        raise NotImplementedError(f"{type(self).__name__} must implement _fetch_from_source()")

    def _should_try_source(self, source: Any, ref: Any) -> bool:
        return True

    def _is_better_candidate(
        self, data: bytes, source: Any, best_data: bytes | None, best_source: Any, ref: Any
    ) -> bool:
        """Whether this candidate should become the fallback. By default the first one stays."""
        return best_data is None

    def _all_predicates_pass(self, data: bytes, ref: Any) -> bool:
        """Override this to choose between ACCEPT and CONTINUE. It cannot lift a REJECT."""
        judged, ruling = _JUDGED.get((None, None))
        if ruling is None or judged is not data:
            ruling = combine(self.__predicates, data, ref, Verdict.CONTINUE)
        return ruling.verdict is Verdict.ACCEPT

    async def _resolve(self, ref: Any, client: Any, run_id: str) -> Resolved:
        tell = partial(self.__tell, run_id or str(uuid.uuid4()), ref)
        best: Resolved = (None, None)
        for source in self.__sources:
            if not self._should_try_source(source, ref):
                tell(source, "source_skipped", "the sink chose not to try it")
                continue
            try:
                data = await self.__fetch(source, ref, client)
            except (HttpClientError, LeafUnavailableError) as error:
                facts = {"status_code": getattr(error, "status_code", None)}
                tell(
                    source,
                    "source_failed",
                    str(error),
                    exception_type=type(error).__name__,
                    **facts,
                )
                continue
            if not data:
                tell(
                    source, "source_failed", "it had no data", exception_type=None, status_code=None
                )
                continue
            verdict, objector = self.__judge(data, ref)
            if verdict is Verdict.ACCEPT:
                tell(source, "resolved", "it was accepted", via_fallback=False)
                return data, source
            if verdict is Verdict.REJECT:
                tell(source, "candidate_disqualified", "it may not be used", objector)
                continue
            if self._is_better_candidate(data, source, *best, ref):
                best = data, source
                tell(source, "candidate_accepted", "it is the fallback now")
            else:
                tell(source, "candidate_rejected", "the fallback is better")
            tell(source, "predicate_rejected", "it is not good enough to stop at", objector)
        if best[0] is None:
            tell(None, "no_result", "no source had usable data")
        else:
            tell(best[1], "resolved", "it is the best fallback", via_fallback=True)
        return best

    async def __fetch(self, source: Any, ref: Any, client: Any) -> Any:
        """A source that took an error page for data has failed, like a stage that does."""
        seen = ResponseTracker(outer=TRACKER.get())
        TRACKER.set(seen)
        try:
            data = self._fetch_from_source(source, ref, client)
            data = await data if inspect.isawaitable(data) else data
        finally:
            TRACKER.set(seen.outer)
        if problem := seen.error_page():
            error = LeafUnavailableError(problem)
            vars(error)["status_code"] = seen.calls[-1][1]
            raise error
        return data

    def __judge(self, data: bytes, ref: Any) -> Ruling:
        ruling = combine(self.__predicates, data, ref, Verdict.CONTINUE)
        if not self.__predicates or ruling.verdict is Verdict.REJECT:
            return ruling
        token = _JUDGED.set((data, ruling))
        try:
            if self._all_predicates_pass(data, ref):
                return Ruling(Verdict.ACCEPT, None)
        finally:
            _JUDGED.reset(token)
        return Ruling(Verdict.CONTINUE, self if ruling.predicate is None else ruling.predicate)

    def __tell(
        self,
        run_id: str,
        ref: object,
        source: object,
        event: str,
        reason: str,
        objector: object = None,
        **metadata: object,
    ) -> None:
        if self.__tracker is _NO_TRACKER:
            return
        if objector is not None:
            metadata = {**_rejection_info(objector), "predicate_name": type(objector).__name__}
        try:
            name = None if source is None else redact(str(getattr(source, "name", source)))
            shown, now = redact(url_of(ref) or str(ref)), datetime.now(UTC)
            self.__tracker.record(DecisionEvent(run_id, now, shown, name, event, reason, metadata))
        except Exception:
            logger.warning("the decision tracker failed on %s", event, exc_info=True)


def _rejection_info(predicate: object) -> dict[str, object]:
    explain: Callable[[], Any] = getattr(predicate, "rejection_info", dict)
    try:
        return dict(explain() or {})
    except Exception:
        logger.warning("%s.rejection_info() failed", type(predicate).__name__, exc_info=True)
        return {}


class MultiSourceSink(_Resolver):
    """Subclasses write ``_fetch_from_source``, and call ``resolve_multi`` from ``consume``."""

    def resolve_multi(self, ref: Any, client: Any, *, run_id: str = "") -> Resolved:
        """The accepted data or else the best fallback, with its source; or ``(None, None)``."""
        return finish_now(self._resolve(ref, client, run_id))


class AsyncMultiSourceSink(_Resolver):
    """A ``MultiSourceSink`` whose ``_fetch_from_source`` and ``resolve_multi`` are async."""

    async def resolve_multi(self, ref: Any, client: Any, *, run_id: str = "") -> Resolved:
        """The accepted data or else the best fallback, with its source; or ``(None, None)``."""
        return await self._resolve(ref, client, run_id)
