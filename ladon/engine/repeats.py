"""Which of an expansion's children the crawl has met before, and so takes no second time."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

from ladon import codec
from ladon.engine.encoded_refs import EncodedRefs
from ladon.engine.keys import KeySet, has_key, leaf_key
from ladon.engine.nodes import Branch


class Repeats:
    """A leaf with a key is taken once in the crawl.

    In a followed listing, equal refs under equal records are taken once, because a listing that
    gains an entry while it is paged shows another one twice.
    """

    def __init__(self, unique: bool) -> None:
        self._unique = unique
        self._keys = KeySet()
        self._listed = KeySet()

    def new_branches(self, parent: Branch, refs: Sequence[object]) -> Sequence[int]:
        """The positions of the refs that are to be expanded."""
        if not parent.listing:
            return range(len(refs))
        return [at for at, mark in enumerate(_marks(parent, refs)) if self._is_new(mark)]

    def new_leaves(self, parent: Branch, most: int) -> Sequence[int]:
        """The positions of the first so many of its leaves that are to be consumed."""
        refs = parent.leaves
        has_keys = refs.has_keys if isinstance(refs, EncodedRefs) else any(map(has_key, refs))
        has_keys |= self._unique
        if not (has_keys or parent.listing):
            return range(min(len(refs), most))
        marks = list(_marks(parent, refs)) if parent.listing and not self._unique else None
        positions: list[int] = []
        for position in range(len(refs)):
            if len(positions) == most:
                break
            key = leaf_key(refs[position], self._unique) if has_keys else None
            if key is not None:
                is_new = self._keys.add(key)
            else:
                is_new = marks is None or self._is_new(marks[position])
            if is_new:
                positions.append(position)
        return positions

    def _is_new(self, mark: str | None) -> bool:
        return mark is None or self._listed.add(mark)

    def close(self) -> None:
        self._keys.close()
        self._listed.close()


def _marks(parent: Branch, refs: Sequence[object]) -> Iterator[str | None]:
    """A hash of each ref with its listing and its parent's record."""
    if not refs:
        return
    try:
        texts = (refs if isinstance(refs, EncodedRefs) else EncodedRefs.of(refs)).texts
        record = codec.dumps(parent.record)
    except codec.CodecError:  # without a job they may be any objects, which cannot be compared
        yield from [None] * len(refs)
        return
    context = blake2b(b"%d %b" % (parent.listing, record), digest_size=16).digest()
    for text in texts:
        yield blake2b(context + text, digest_size=12).hexdigest()
