"""What a crawl may take from the snapshot in place of a stage's call."""

from datetime import UTC, datetime

import orjson

from ladon.jobs.naming import version_is_proof
from ladon.jobs.nodes import SETTLED, Node, Origin
from ladon.jobs.state import Crawl, Mode
from ladon.networking.validators import Validator


class Reuse:
    def __init__(self, draft: Crawl, code: int | None) -> None:
        """``code`` is the fingerprint whose results an update may reuse, if any."""
        self._code = code if draft.mode is Mode.UPDATE else None
        self._is_refresh = draft.mode is Mode.REFRESH
        self.keeps_known_pages = self._is_refresh and not (draft.key or draft.is_incremental)
        """A refresh does, unless a page may have new rows that can be told from its old ones."""
        self._began = datetime.now(UTC)

    def is_same_call(self, old: Node, ref_hash: bytes) -> bool:
        """Whether the same code made it of the same ref, so that only the answer can differ."""
        if self._code is None or old.made_by != self._code:
            return False
        return old.ref_hash == ref_hash and old.state in SETTLED

    def standing(self, old: Node, ref_hash: bytes, parent: int, head: int) -> Node | None:
        """The draft's node for a leaf whose old records stand without a request."""
        made_by = old.made_by
        if old.is_versioned and self.is_same_call(old, ref_hash):
            origin: int = Origin.VERSION
        elif self._is_refresh and old.state in SETTLED:
            origin = Origin.OLD
            if old.ref_hash != ref_hash:
                made_by = None
        else:
            return None
        place = old.id, parent, head, old.name, ref_hash
        return Node(*place, old.state, origin, made_by, old.is_versioned, old.validator)

    def validator(self, old: Node) -> Validator | None:
        return Validator(*orjson.loads(old.validator)) if old.validator else None

    def version_is_proof(self, ref: object) -> bool:
        return version_is_proof(ref, self._began)
