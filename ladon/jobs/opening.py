"""Decides which draft a run crawls into: the one that it finds, or a new one."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ladon import codec
from ladon.engine.config import RunConfig
from ladon.engine.record_keys import MissingKeyError, RecordKeys
from ladon.jobs.nodes import NodeTable
from ladon.jobs.publishing import discard, publish
from ladon.jobs.records import Records
from ladon.jobs.state import Crawl, JobState, Mode, Status


@dataclass(frozen=True)
class Request:
    """What a run asks of a job."""

    mode: Mode | None
    """``None`` asks only for what is left to do."""
    code: int
    roots: str
    is_incremental: bool
    retries_failed: bool
    expected_fields: Sequence[str] | None


def mode_of(config: RunConfig) -> Mode | None:
    if config.update:
        return Mode.UPDATE_ALL if config.update == "all" else Mode.UPDATE
    return Mode.REFRESH if config.refresh else None


def unfinished_draft(state: JobState) -> Crawl | None:
    draft = state.draft
    return draft if draft is not None and draft.status is Status.UNFINISHED else None


def open_draft(db: sqlite3.Connection, state: JobState, request: Request) -> bool:
    """Leaves ``state`` with a draft. Returns whether an earlier run began it."""
    draft = unfinished_draft(state)
    if draft is not None and _can_resume(state, draft, request):
        _resume(db, draft, request)
        return True
    mode = request.mode
    if draft is not None and draft.is_public:
        # Its records are the dataset already, so they are what is updated.
        publish(db, state, request.expected_fields)
    elif state.draft is not None:
        if draft is not None and not draft.is_copy:
            mode = max(draft.mode, mode or draft.mode)
        discard(db, state)
    if mode is None and state.snapshot is not None:
        _begin_as_copy(db, state, state.snapshot, request)
    else:
        _begin(db, state, mode, request)
    return False


def _can_resume(state: JobState, draft: Crawl, request: Request) -> bool:
    if draft.is_update and not draft.is_copy and state.snapshot and draft.code != request.code:
        return False  # the update would mix the records of two adapters
    if request.mode is None:
        return True
    if any(map(why_unreadable, draft.samples.values())):
        return False
    return not draft.is_copy and draft.mode >= request.mode and draft.roots == request.roots


def _resume(db: sqlite3.Connection, draft: Crawl, request: Request) -> None:
    """An update may be resumed a day later, when what failed may well work."""
    nodes = NodeTable.of(db, draft.number)
    nodes.reopen(every_failure=request.retries_failed or request.mode is not None)
    if nodes.reopen_provisional():
        Records(db).index()


def _begin(db: sqlite3.Connection, state: JobState, mode: Mode | None, request: Request) -> None:
    draft = Crawl(
        number=state.last_number + 1,
        mode=mode or Mode.FIRST,
        began=time.time(),
        code=request.code,
        roots=request.roots,
        is_public=mode is None and Records(db).is_empty(),
        is_incremental=request.is_incremental,
    )
    if state.snapshot is not None:
        samples = state.snapshot.samples.items()
        draft.samples = {kind: text for kind, text in samples if not why_unreadable(text)}
        Records(db).index()
    NodeTable.of(db, draft.number).create()
    state.begin(draft)


def _begin_as_copy(
    db: sqlite3.Connection, state: JobState, snapshot: Crawl, request: Request
) -> None:
    """To go on with the snapshot's crawl is to resume a copy of it."""
    draft = replace(
        snapshot,
        number=state.last_number + 1,
        status=Status.UNFINISHED,
        is_copy=True,
        is_public=False,
        is_whole=False,
        samples=dict(snapshot.samples),
    )
    nodes = NodeTable.of(db, draft.number)
    nodes.create()
    nodes.copy_reached(NodeTable.of(db, snapshot.number))
    nodes.reopen(every_failure=request.retries_failed)
    draft.has_work |= nodes.has_work()
    if draft.has_work:
        Records(db).index()
    state.begin(draft)


def name_by_key(db: sqlite3.Connection, state: JobState, keys: RecordKeys | None) -> None:
    """Let a key that is new to the job find the records that were stored without it."""
    assert state.draft is not None
    state.draft.key = list(keys.fields) if keys else []
    if keys is not None and state.named_by != state.draft.key and not Records(db).is_empty():

        def name_of(item: str) -> str | None:
            try:
                return keys.name_of(codec.loads_untyped(item))
            except MissingKeyError:
                return None

        Records(db).rename(name_of)
        state.may_repeat_keys = True
    state.named_by = state.draft.key


def why_unreadable(sample: str) -> codec.CodecError | None:
    try:
        codec.loads(sample)
    except codec.CodecError as error:
        return error
    return None
