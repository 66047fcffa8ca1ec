"""The refs that expansions ask to follow. A run stores and decodes each one once."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from ladon import codec
from ladon.base.text import redact
from ladon.engine.encoded_refs import UnstorableRefError
from ladon.engine.keys import follow_key
from ladon.jobs.batches import Batches
from ladon.jobs.naming import followed_name
from ladon.jobs.nodes import Expansions, Link, pack, unpack

_REMEMBERED = 50_000


def link_text(ref: object) -> tuple[bytes, bool]:
    """A ref's stored text, and whether a URL password has been left out of it."""
    try:
        text = codec.dumps(ref)
    except codec.CodecError as error:
        raise UnstorableRefError(ref, error) from None
    stored = redact(text.decode()).encode() if b"@" in text else text
    return stored, stored != text


class Links:
    """Each method needs the lock of the batches."""

    def __init__(self, batches: Batches, expansions: Expansions, last_id: int) -> None:
        self._batches = batches
        self._expansions = expansions
        self._last_id = last_id
        self._recent: dict[tuple[int, Hashable], tuple[object, int]] = {}
        self._ref = lru_cache(maxsize=_REMEMBERED)(self._read)

    def store(self, level: int, refs: Sequence[object]) -> tuple[bytes, bool]:
        """The ``follow`` of an expansion, and whether a URL password has been left out of it."""
        recent = self._recent
        if len(recent) > _REMEMBERED:
            recent.clear()
        ids = []
        has_passwords = False
        for ref in refs:
            key = level, follow_key(ref)
            known = recent.get(key)
            if known is not None and (known[0] is ref or _are_equal(known[0], ref)):
                ids.append(known[1])
                continue
            text, had_password = link_text(ref)
            self._last_id += 1
            self._batches.batch.links.append(Link(self._last_id, followed_name(level, ref), text))
            ids.append(self._last_id)
            has_passwords |= had_password
            if not had_password:
                recent[key] = ref, self._last_id
        return pack(ids), has_passwords

    def load(self, follow: bytes) -> list[object]:
        return list(map(self._ref, unpack(follow)))

    def _read(self, link: int) -> object:
        return codec.loads(self._expansions.link(link).ref)


def _are_equal(ref: object, other: object) -> bool:
    try:
        return type(ref) is type(other) and bool(ref == other)
    except ValueError:  # it holds an array, which has no truth value
        return False
