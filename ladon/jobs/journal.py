"""A run's checkpoints: how each call ended, written to the job's draft."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

import orjson

from ladon import codec
from ladon.base.text import redact
from ladon.engine.checkpoints import CheckpointStore
from ladon.engine.encoded_refs import EncodedRefs, UnstorableRefError
from ladon.engine.nodes import Branch, Counts, Entry, Failure, Leaf
from ladon.engine.record_keys import RecordKeys
from ladon.engine.stages import Stages
from ladon.jobs.batches import Batches
from ladon.jobs.database import JobError
from ladon.jobs.entries import Entries, OpenNode
from ladon.jobs.failures import StoredFailure, is_gone, label_of
from ladon.jobs.links import Links
from ladon.jobs.lookup import Lookup
from ladon.jobs.nodes import SOURCE, Expansions, Node, NodeTable, Origin, State, StoredExpansion
from ladon.jobs.records import NewRecord, Records
from ladon.jobs.replay import Replay, joined_follow
from ladon.jobs.reuse import Reuse
from ladon.jobs.state import JobState, Mode
from ladon.jobs.values import Values
from ladon.networking.tracker import ResponseTracker
from ladon.networking.urls import host_of
from ladon.plugins.models import Expansion


@dataclass(frozen=True)
class JournalOptions:
    code: int
    """The fingerprint of this run's adapter."""
    last_update: datetime | None
    keeps_text: bool
    """Whether the project has pipelines, which may add values that cannot be stored."""
    lists_failures: bool
    """Whether each root is to get the failed leaves of earlier runs."""
    makes_calls: bool
    """False when a refused draft is accepted as it is."""


class Journal(CheckpointStore):
    def __init__(
        self,
        db: sqlite3.Connection,
        batches: Batches,
        state: JobState,
        save_state: Callable[[], None],
        stages: Stages,
        keys: RecordKeys | None,
        options: JournalOptions,
    ) -> None:
        draft, snapshot = state.draft, state.snapshot
        assert draft is not None
        self.last_update = options.last_update
        self.has_lost_children = False
        """Whether children were not met, as a branch was cut short or failed on a second call."""
        self._batches = batches
        self._draft = draft
        self._snapshot_number = snapshot.number if snapshot else 0
        self._save_state = save_state
        self._options = options
        self._has_key = keys is not None
        self._records = Records(db)
        self._nodes = NodeTable.of(db, draft.number)
        self._expansions = Expansions(db)
        self._last_expansion, last_link = self._expansions.last_ids()
        self._links = Links(batches, self._expansions, last_link)
        self._values = Values(draft, save_state, keys, keeps_text=options.keeps_text)
        # An undeclared plugin may need state that only its source and expanders set up.
        self._replays = not stages.independent and draft.has_work and options.makes_calls

        earlier = None
        self._replay: Replay | None = None
        if not self._nodes.is_empty():
            earlier = self._nodes.frozen()
            self._replay = Replay()
            for name in self._records.names_in_draft(earlier, draft.number, reused=self._has_key):
                self._values.names.add(name)

        # Records of no node cannot be told from those of a reused one, so they rule reuse out.
        is_traceable = snapshot is not None and not self._records.has_ownerless(snapshot.number)
        self._reuse = Reuse(draft, options.code if is_traceable else None)
        if earlier is not None or snapshot is not None:  # lookups by hash read all over an index
            db.executescript("PRAGMA cache_size = -24000; PRAGMA temp.cache_size = -24000")
        last_id = max(state.last_node, self._nodes.last_id())
        old = NodeTable.of(db, snapshot.number) if snapshot else None
        lookup = Lookup(earlier, old, last_id, draft)
        self._entries = Entries(batches, lookup, self._reuse, stages, last_id)

    def close(self) -> None:
        self._values.names.close()
        if self._replay is not None:
            self._replay.close()

    # Entries

    def source(self) -> Entry:
        return self._entries.source()

    def branches(
        self, parent: Entry, refs: Sequence[object], positions: Sequence[int]
    ) -> Iterator[Entry]:
        return self._entries.branches(cast(OpenNode, parent), refs, positions)

    def followed(self, parent: Entry, ref: object) -> Entry:
        return self._entries.followed(cast(OpenNode, parent), ref)

    def page(self, branch: Entry) -> Entry:
        return self._entries.page(cast(OpenNode, branch))

    def to_do(
        self, branch: Branch, positions: Sequence[int], first: int, counts: Counts
    ) -> Iterator[Leaf]:
        failures = branch.subtree.root.failures if self._options.lists_failures else None
        due = self._entries.settle_known(branch, positions, first, counts, failures)
        if not self._options.makes_calls:
            counts.planned -= len(list(due))
            return iter(())
        with self._batches.lock:
            self._batches.batch.leaf_counts.append(
                (len(positions), cast(OpenNode, branch.entry).id)
            )
            self._batches.written()
        return self._entries.leaves(branch, due)

    # Stored results

    def recall(self, branch: Entry) -> Expansion | Exception | None:
        entry = cast(OpenNode, branch)
        earlier = entry.earlier
        if earlier is not None and not self._replays:
            if earlier.state in (State.FAILED, State.GONE):
                return StoredFailure.loads(earlier.failure).error()
            if earlier.state == State.DROPPED:
                return Expansion(None)
            is_whole = earlier.state == State.DONE and (entry.page or not earlier.has_rows)
            if is_whole or (entry.was_expanded and not self._options.makes_calls):
                return self._load(earlier)
        if not self._options.makes_calls:
            return Expansion(None)
        if entry.stands:
            return self._reuse_expansion(entry, Origin.VERSION, None)
        return None

    def same_expansion(self, branch: Entry, log: ResponseTracker) -> Expansion:
        return self._reuse_expansion(cast(OpenNode, branch), Origin.OLD, log)

    def _reuse_expansion(
        self, entry: OpenNode, origin: int, log: ResponseTracker | None
    ) -> Expansion:
        old = entry.old
        assert old is not None
        node = old._replace(
            parent=entry.parent,
            head=entry.head,
            origin=origin,
            is_versioned=entry.is_versioned,
            leaves=None,
        )
        self._write(node, (), log)
        if old.has_rows:
            entry.page = self._entries.old(-entry.id)
        return self._load(old)

    def _load(self, node: Node) -> Expansion:
        assert node.expansion is not None
        with self._batches.reading():
            stored = self._expansions.get(node.expansion)
            follow = self._links.load(stored.follow)
            return Expansion(codec.loads(stored.record), EncodedRefs.loads(stored.children), follow)

    def knows_page(self, branch: Entry) -> bool:
        return cast(OpenNode, branch).page is not None

    def keep_page(self, branch: Entry) -> bool:
        entry = cast(OpenNode, branch)
        page = entry.page
        assert page is not None
        if entry.earlier is None or self._entries.earlier(page.id) != page:
            self._keep(page._replace(head=entry.head, origin=Origin.OLD), None)
        return page.state == State.DONE

    def unchanged(self, leaf: Entry, log: ResponseTracker | None) -> bool:
        entry = cast(OpenNode, leaf)
        old = entry.old
        assert old is not None
        node = self._reuse.standing(old, entry.ref_hash, entry.parent, entry.head)
        self._keep(node or entry.ended(old.state, Origin.OLD, old.made_by, old.validator), log)
        return old.state == State.DONE

    def _keep(self, node: Node, log: ResponseTracker | None) -> None:
        """Let a leaf's old records stand. No later record of this run can then take their keys."""
        if self._has_key:
            with self._batches.reading():
                for name in self._records.listed_names(node.id, self._snapshot_number):
                    self._values.names.add(name)
        self._write(node, (), log)

    # New results

    def expanded(
        self, branch: Entry, ref: object, expansion: Expansion, log: ResponseTracker
    ) -> Expansion:
        entry = cast(OpenNode, branch)
        try:
            refs, follow, is_as_given = self._with_earlier_children(entry, expansion)
            stored, has_passwords = self._store_expansion(entry, expansion.record, refs, follow)
        except UnstorableRefError as error:
            raise JobError(f"the job cannot keep {error}") from None
        self.has_lost_children |= log.is_cut_short
        is_whole = not (has_passwords or log.gaps or log.is_cut_short)
        state = State.DONE if is_whole else State.NEEDS_EXPANSION
        origin = entry.earlier.origin if entry.earlier and entry.was_expanded else Origin.NEW
        # A call that made no request costs nothing to repeat, and may depend on anything.
        if is_whole and is_as_given and entry.page is None and log.calls and _is_sound(log):
            node = entry.ended(state, origin, self._options.code, _validator_text(log))
        else:
            node = entry.ended(state, origin)
        if log.listed_since and not self._draft.listed_since:
            self._draft.listed_since = True
            self._save_state()
        if entry.id == SOURCE:
            self._replace_gaps(log.gaps)
        node = node._replace(
            expansion=stored,
            has_rows=bool(expansion.records),
            leaves=entry.earlier.leaves if entry.earlier else None,
            label=label_of(ref),
        )
        self._write(node, (), log)
        if self._replays and log.calls:  # the expander may have noted in a file what it has listed
            self._batches.commit()
        return replace(expansion, child_refs=refs, follow=follow)

    def _with_earlier_children(
        self, entry: OpenNode, expansion: Expansion
    ) -> tuple[EncodedRefs, Sequence[object], bool]:
        """The children and the refs to follow, and whether those are just what the call gave."""
        refs, follow = EncodedRefs.of(expansion.child_refs), expansion.follow
        if self._replay is None or not (self._replays or entry.was_expanded):
            return refs, follow, True
        before = None
        if entry.earlier is not None and entry.was_expanded:
            earlier = self._load(entry.earlier)
            before = self._entries.child_names(entry, earlier.child_refs)
            follow = joined_follow(earlier.follow, follow)
        joined = self._replay.children(before, self._entries.child_names(entry, refs))
        if joined is not None:
            refs = EncodedRefs.of(joined)
        return refs, follow, joined is None and before is None

    def _store_expansion(
        self, entry: OpenNode, record: object, refs: EncodedRefs, follow: Sequence[object]
    ) -> tuple[int, bool]:
        """Returns its id, and whether URL passwords had to be left out."""
        assert entry.level is not None
        try:
            text = self._values.text(record)
        except codec.CodecError as error:
            message = f"the job cannot keep the record {record!s:.200}: {error}"
            raise JobError(redact(message)) from None
        has_passwords = refs.remove_passwords() or redact(text) != text
        keyed = self._entries.child_names(entry, refs).of_keyed()
        with self._batches.lock:
            links, links_have_passwords = self._links.store(entry.level, follow)
            self._last_expansion += 1
            stored = StoredExpansion(self._last_expansion, links, keyed, redact(text), refs.dumps())
            self._batches.batch.expansions.append(stored)
        self._values.sample(refs[:])
        self._values.sample(follow[:1])
        return stored.id, has_passwords or links_have_passwords

    def _replace_gaps(self, gaps: Sequence[tuple[object, Exception]]) -> None:
        with self._batches.transaction():
            self._nodes.forget_gaps()
        for ref, error in gaps:
            failure = StoredFailure.of(Failure(ref, "expand", error), ResponseTracker())
            place = self._entries.new_id(), SOURCE, SOURCE, None, None
            gap = Node(*place, State.FAILED, Origin.NEW, None, False, None, level=0)
            self._write(gap._replace(label=label_of(ref), failure=failure.dumps()), (), None)

    def saved(
        self, leaf: Entry, items: Sequence[object], log: ResponseTracker, *, may_reuse: bool
    ) -> None:
        entry = cast(OpenNode, leaf)
        records = self._values.records(entry, items)
        state = State.DONE if records else State.DROPPED
        origin: int = Origin.PROVISIONAL if log.is_provisional else Origin.NEW
        if entry.earlier is not None and entry.earlier.origin == Origin.PROVISIONAL:
            with self._batches.reading():
                stored = self._records.draft_items(entry.id, self._draft.number)
            records = _without(records, stored)
            if stored:
                state = State.DONE
        elif entry.old is not None and origin == Origin.NEW:
            with self._batches.reading():
                old = self._records.listed_items(entry.id, self._snapshot_number)
            if old == [record.item for record in records]:
                origin = Origin.SAME
                records = []
        if may_reuse and _is_sound(log):
            node = entry.ended(state, origin, self._options.code, _validator_text(log))
        else:
            node = entry.ended(state, origin)
        self._write(node, records, log)

    def attach(self, branch: Entry | None, items: Sequence[object]) -> None:
        entry = cast(OpenNode | None, branch)
        if entry is None or not entry.was_expanded:  # or an earlier run has them
            self._write(None, self._values.records(entry, items), None)

    def skipped(self, branch: Entry, log: ResponseTracker) -> None:
        self._write(cast(OpenNode, branch).ended(State.DROPPED, Origin.NEW), (), log)

    def failed(self, node: Entry, failure: Failure, log: ResponseTracker) -> None:
        entry = cast(OpenNode, node)
        self.has_lost_children |= entry.was_expanded
        may_remove = self._draft.mode is not Mode.REFRESH and not entry.was_expanded
        state = State.GONE if may_remove and is_gone(failure, log) else State.FAILED
        self._write(_unread(entry, state, failure.ref, StoredFailure.of(failure, log)), (), log)

    def postponed(self, node: Entry, reason: Failure, log: ResponseTracker) -> None:
        entry = cast(OpenNode, node)
        self.has_lost_children |= entry.was_expanded
        why = StoredFailure.of(reason, log, with_trace=False)
        state = State.NEEDS_EXPANSION if entry.was_expanded else State.PENDING
        self._write(_unread(entry, state, reason.ref, why), (), log)

    def _write(
        self, node: Node | None, records: Sequence[NewRecord], log: ResponseTracker | None
    ) -> None:
        with self._batches.lock:
            batch = self._batches.batch
            batch.results.append((node, records))
            for url, status, _ in log.calls if log else ():
                batch.responses[host_of(url), status or 0] += 1
            self._batches.written()


def _unread(entry: OpenNode, state: int, ref: object, why: StoredFailure) -> Node:
    """Its old records stand. A branch also keeps what it listed, for as long as it fails."""
    known = entry.earlier or entry.old
    expansion = known.expansion if known and state != State.GONE else None
    node = entry.ended(state, Origin.OLD)
    return node._replace(expansion=expansion, label=label_of(ref), failure=why.dumps())


def _without(records: list[NewRecord], stored: list[str]) -> list[NewRecord]:
    left = Counter(stored)
    kept = []
    for record in records:
        left[record.item] -= 1
        if left[record.item] < 0:
            kept.append(record)
    return kept


def _is_sound(log: ResponseTracker) -> bool:
    """Whether the result is all that the page gives, and not what a stage made of a bad day."""
    if log.is_provisional or log.listed_since:
        return False
    return all(status is not None and status < 400 for _, status, _ in log.calls)


def _validator_text(log: ResponseTracker) -> str | None:
    validator = log.new_validator()
    return orjson.dumps(tuple(validator)).decode() if validator else None
