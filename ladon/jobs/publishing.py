"""Makes a job's draft its snapshot. The caller holds the transaction, and may yet roll it back."""

import math
import sqlite3
from collections.abc import Iterable, Sequence

from ladon import codec
from ladon.engine.checks import Changes, Totals
from ladon.engine.fields import FieldCounts, collapsed_fields
from ladon.jobs.carry import carry_over
from ladon.jobs.comparison import Comparison, Difference
from ladon.jobs.nodes import Expansions, NodeTable
from ladon.jobs.records import Records
from ladon.jobs.state import Crawl, JobState, Mode

_SAMPLE = 10_000
_FEW = 0.2
"""Changes to a smaller share of the records cannot make a field collapse."""


def publish(
    db: sqlite3.Connection, state: JobState, expected_fields: Sequence[str] | None
) -> Totals:
    """Changes ``state`` too. Returns what the checks look at."""
    draft, snapshot = state.draft, state.snapshot
    assert draft is not None
    nodes, records = NodeTable.of(db, draft.number), Records(db)
    fields_before = state.fields
    nodes.confirm_provisional()
    _note_last_update(state, draft, nodes)
    state.publish()
    records.purge(state.base)
    difference = _settle_records(db, draft, snapshot)
    merged = 0
    if state.may_repeat_keys and draft.key:
        merged = records.remove_repeated_names(draft.number)
        state.may_repeat_keys = False
    if difference.changed or difference.removed or merged:
        state.revision += 1

    touched = difference.added + difference.changed + difference.removed + merged
    is_small_change = snapshot is not None and touched < _FEW * fields_before.records
    if snapshot is not None and is_small_change:
        state.fields = FieldCounts(fields_before.records, dict(fields_before.filled))
        for item, is_added in records.added_and_removed(snapshot.number, draft.number):
            state.fields.add(codec.loads_untyped(item), 1 if is_added else -1)
    else:
        state.fields = count_fields(records.items(draft.number))
    if touched or snapshot is None or not draft.is_copy:
        draft.suspects = state.fields.suspects(fields_before if snapshot else None, expected_fields)

    totals = Totals(nodes.counts(), state.fields, draft.suspects)
    totals.repeats = difference.repeated + merged
    if snapshot is not None:
        totals.changes = Changes(
            before=fields_before.records,
            added=difference.added,
            changed=difference.changed,
            removed=difference.removed,
            could_use_key=difference.could_be_changes,
        )
        if touched and not is_small_change:
            totals.collapsed = collapsed_fields(
                _sample(records, snapshot.number, fields_before.records),
                _sample(records, draft.number, state.fields.records),
                may_be_renamed=draft.code != snapshot.code or draft.mode is Mode.UPDATE_ALL,
            )
        _count_leaves(totals, draft, nodes, NodeTable.of(db, snapshot.number))
        NodeTable.of(db, snapshot.number).drop()
    Expansions(db).keep_only_those_of(nodes)
    state.last_node = max(state.last_node, nodes.last_id())
    return totals


def discard(db: sqlite3.Connection, state: JobState) -> None:
    """Records that feeds may have got stay, unseen, so that equal ones are not sent again."""
    draft = state.draft
    assert draft is not None
    nodes = NodeTable.of(db, draft.number)
    state.last_node = max(state.last_node, nodes.last_id())
    nodes.drop()
    if not draft.is_public:
        Records(db).discard(draft.number)
    snapshot = NodeTable.of(db, state.snapshot.number) if state.snapshot else None
    Expansions(db).keep_only_those_of(snapshot)
    state.discard()


def count_fields(items: Iterable[str]) -> FieldCounts:
    fields = FieldCounts()
    for item in items:
        fields.add(codec.loads_untyped(item))
    return fields


def _note_last_update(state: JobState, draft: Crawl, nodes: NodeTable) -> None:
    """A refresh that passed over a known leaf may have missed a change to it."""
    if not draft.is_whole or nodes.has_failures():
        return
    if draft.mode is Mode.REFRESH and nodes.has_old_leaves():
        return
    state.last_update = draft.began
    state.last_update_code = draft.code


def _settle_records(db: sqlite3.Connection, draft: Crawl, snapshot: Crawl | None) -> Difference:
    nodes, records = NodeTable.of(db, draft.number), Records(db)
    if snapshot is None and not records.has_older_than(draft.number):
        return Difference()
    records.index()
    unread: set[int] = set()
    if snapshot is not None:
        old_nodes = NodeTable.of(db, snapshot.number)
        unread = nodes.unread_listings(old_nodes)
        carry_over(draft, nodes, old_nodes, unread, Expansions(db), records)
    comparison = Comparison(db, draft, nodes, snapshot.number if snapshot else 0, unread)
    if draft.key:
        comparison.pair_by_key()
    else:
        comparison.pair_only_records()
        comparison.pair_equal_in_node()
        comparison.pair_equal_in_listing()
        comparison.pair_equal_elsewhere()
        if draft.keeps_unlisted:
            comparison.pair_rows_listed_again()
    return comparison.apply()


def _sample(records: Records, number: int, size: int) -> list[object]:
    one_in = max(1, math.ceil(size / _SAMPLE))
    return list(map(codec.loads_untyped, records.sample(number, one_in)))


def _count_leaves(totals: Totals, draft: Crawl, nodes: NodeTable, old_nodes: NodeTable) -> None:
    if draft.mode is Mode.FIRST:
        return
    if draft.is_copy and draft.new_leaves is None:
        return
    draft.new_leaves = (draft.new_leaves or 0) + nodes.count_new_leaves(old_nodes)
    draft.gone_leaves = (draft.gone_leaves or 0) + old_nodes.count_leaves_not_listed_in(nodes)
    if draft.is_copy:
        return
    totals.leaves = draft.new_leaves, draft.gone_leaves
    if draft.is_update and totals.changes is not None:
        totals.update = {
            "added": totals.changes.added,
            "changed": totals.changes.changed,
            "removed": totals.changes.removed,
            "requests_saved": nodes.count_versioned(),
        }
