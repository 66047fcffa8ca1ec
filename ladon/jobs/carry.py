"""Adds to a finished draft the snapshot's nodes that it has not met, and yet must not lose."""

from collections import defaultdict
from collections.abc import Iterator

from ladon.jobs.nodes import Expansions, Node, NodeTable, Origin, State, unpack
from ladon.jobs.records import Records
from ladon.jobs.state import Crawl, Mode


def carry_over(
    crawl: Crawl,
    draft: NodeTable,
    snapshot: NodeTable,
    unread_listings: set[int],
    expansions: Expansions,
    records: Records,
) -> None:
    if unread_listings:
        walk = _Walk(crawl, draft, snapshot, expansions, records)
        draft.keep(snapshot, list(walk.below(snapshot.pages_of(unread_listings))))
    if crawl.keeps_unlisted:
        origin = Origin.UNLISTED if crawl.is_whole else Origin.KEPT
        draft.keep_unlisted(snapshot, origin, pages_accumulate=crawl.pages_accumulate)
    if crawl.mode is Mode.UPDATE_ALL:
        draft.distrust_kept()


class _Walk:
    """Finds what the pages of a listing listed in the snapshot, if one of them is unread today.

    Any of those entries may have moved to that page. The walk ends at each node that the draft
    has, since its own result says what is below it.
    """

    def __init__(
        self,
        crawl: Crawl,
        draft: NodeTable,
        snapshot: NodeTable,
        expansions: Expansions,
        records: Records,
    ) -> None:
        self._crawl = crawl
        self._draft = draft
        self._expansions = expansions
        self._records = records
        self._missing = {node.id: node for node in snapshot.missing_from(draft)}
        self._by_parent: dict[int, list[Node]] = defaultdict(list)
        self._by_name: dict[bytes | None, Node] = {}
        for node in self._missing.values():
            self._by_parent[node.parent].append(node)
            self._by_name[node.name] = node
        self._by_link = {
            link: self._by_name[name]
            for link, name in expansions.link_names()
            if name in self._by_name
        }

    def below(self, pages: list[Node]) -> Iterator[tuple[int, int]]:
        """Each node to keep, after the parent to keep it under."""
        to_do = [page for page in pages if page.id not in self._missing]
        unreached = [page for page in pages if page.id in self._missing]
        while self._missing and (to_do or unreached):
            if to_do:
                page = to_do.pop()
                parent, found = page.id, self._listed_by(page)
            else:
                page = unreached.pop()
                parent, found = page.parent, [page]
            for node in found:
                if self._missing.pop(node.id, None) is not None:
                    yield parent, node.id
                    if node.level is not None:
                        to_do.append(node)

    def _listed_by(self, page: Node) -> list[Node]:
        """Its children, and the followed refs and keyed leaves that another page took first."""
        found = [
            node for node in self._by_parent[page.id] if node.id > 0 or self._keeps_rows(page.id)
        ]
        if page.expansion is not None:
            stored = self._expansions.get(page.expansion)
            links = self._by_link.keys() & unpack(stored.follow)
            found += (self._by_link[link] for link in links)
            found += (self._by_name[name] for name in stored.names() if name in self._by_name)
        return found

    def _keeps_rows(self, page: int) -> bool:
        """A page that is gone loses its rows. One that was read loses its only record."""
        today = self._draft.get(page)
        if today is None or today.state in (State.FAILED, State.PENDING):
            return True
        if today.state == State.GONE:
            return False
        return len(self._records.listed_names(-page, self._crawl.number - 1)) != 1
