"""The hashes by which a job knows a node or a record again. None depends on a position."""

import re
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b

from ladon.base.text import redact
from ladon.engine.encoded_refs import EncodedRefs, address_of
from ladon.engine.keys import digest, follow_key, leaf_key
from ladon.plugins.models import Ref

_DATE = re.compile(r"((?:19|20)\d\d)(?:-(\d\d)(?:-(\d\d)(?:[T ]00:00(?::00(?:\.0+)?)?\S*)?)?)?")
_LAST_TIME_ZONE = timedelta(hours=12)


def hashed(scope: bytes, text: bytes) -> bytes:
    return blake2b(scope + text, digest_size=16).digest()


def whole_crawl(level: int) -> bytes:
    """The scope of what a crawl takes once at this level, whichever page lists it."""
    return b"%d:" % level


def unique_name(level: int, key: object) -> bytes:
    return digest(redact(f"{level} {key}"))


def followed_name(level: int, ref: object) -> bytes:
    return unique_name(level, follow_key(ref))


class ChildNames:
    """Names the children of one expansion.

    A name is made of the child's address, or of its whole text if a sibling has that address too.
    A hash is made of its whole text and its scope, which is its listing unless it is a root or a
    leaf with a key: those are taken once in the whole crawl.
    """

    def __init__(
        self, refs: EncodedRefs, scope: bytes, level: int, *, are_leaves: bool, unique: bool
    ) -> None:
        self.refs = refs
        self._level = level
        self._scope = whole_crawl(0) if level == 0 else scope
        self._unique = unique
        self._may_have_keys = are_leaves and (unique or refs.has_keys)

    def _key(self, position: int) -> object:
        return leaf_key(self.refs[position], self._unique) if self._may_have_keys else None

    def is_unique(self, position: int) -> bool:
        """Whether it is the same node whichever listing has it."""
        return self._level == 0 or self._key(position) is not None

    def of_keyed(self) -> bytes:
        """The names of the leaves that have a key, end to end."""
        positions = range(len(self.refs)) if self._may_have_keys else ()
        keys = map(self._key, positions)
        return b"".join(unique_name(self._level, key) for key in keys if key is not None)

    def ref_hash(self, position: int) -> bytes:
        scope = self._scope
        if self._may_have_keys and self._key(position) is not None:
            scope = whole_crawl(self._level)
        return hashed(scope, self.refs.texts[position])

    def name(self, position: int) -> bytes:
        key = self._key(position)
        if key is not None:
            return unique_name(self._level, key)
        address = address_of(self.refs[position])
        if address is None or address in self.refs.repeated:
            return hashed(whole_crawl(self._level), self.refs.texts[position])
        return unique_name(self._level, address)

    def name_in_listing(self, position: int) -> bytes:
        return hashed(self._scope, self.name(position))


def record_name(scope: bytes, item: str) -> str:
    """Of one of several records, which is known by its content."""
    return blake2b(scope + item.encode(), digest_size=12).hexdigest()


def only_record_name(node_name: bytes) -> str:
    return node_name[:12].hex()


def version_is_proof(ref: object, fetched: datetime) -> bool:
    """Whether the ref's version must change if the page does, after being fetched at that time.

    A date stays the same through a second edit on its day, so that day has to be over everywhere.
    """
    if not isinstance(ref, Ref) or ref.version is None:
        return False
    if not isinstance(ref.version, str | date):
        return True
    match = _DATE.fullmatch(str(ref.version))
    if match is None:
        return True
    period = "-".join(part for part in match.groups() if part)
    earliest_today = (fetched.astimezone(UTC) - _LAST_TIME_ZONE).date().isoformat()
    return period < earliest_today[: len(period)]
