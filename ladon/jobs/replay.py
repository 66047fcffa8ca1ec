"""Joins what a branch lists when it is expanded again with what it listed in an earlier run."""

from collections import defaultdict, deque
from collections.abc import Sequence

from ladon.engine.keys import KeySet, follow_key
from ladon.jobs.naming import ChildNames


class Replay:
    """A child that is no longer listed is *left over*, and is crawled all the same.

    An expander that notes in a database what it has listed lists nothing twice. But a leftover may
    also have moved to another page of its listing, so of those two, only the first is taken.
    """

    def __init__(self) -> None:
        self._listed = KeySet()
        self._left_over: set[bytes] = set()

    def children(self, before: ChildNames | None, now: ChildNames) -> list[object] | None:
        """The refs to go on with, the earlier ones first, or ``None`` if they are those of now."""
        names = [now.name_in_listing(position) for position in range(len(now.refs))]
        unplaced: dict[bytes, deque[int]] = defaultdict(deque)
        for position, name in enumerate(names):
            unplaced[name].append(position)
        refs: list[object] = []
        order: list[int | None] = []
        for earlier in range(len(before.refs)) if before is not None else ():
            assert before is not None
            name = before.name_in_listing(earlier)
            if unplaced[name]:
                order.append(unplaced[name].popleft())
                refs.append(now.refs[order[-1] or 0])
            elif name.hex() not in self._listed:
                order.append(None)
                refs.append(before.refs[earlier])
                self._left_over.add(name)
        for position in sorted(at for positions in unplaced.values() for at in positions):
            if names[position] in self._left_over:
                self._left_over.remove(names[position])
            else:
                order.append(position)
                refs.append(now.refs[position])
                self._listed.add(names[position].hex())
        return None if order == list(range(len(names))) else refs

    def close(self) -> None:
        self._listed.close()


def joined_follow(before: Sequence[object], now: Sequence[object]) -> list[object]:
    """Each ref is followed once anyway. One that is listed again is taken as it is now."""
    by_key = {follow_key(ref): ref for ref in before}
    by_key.update({follow_key(ref): ref for ref in reversed(now)})
    order = dict.fromkeys(map(follow_key, [*before, *now]))
    return [by_key[key] for key in order]
