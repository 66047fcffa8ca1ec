"""The refs that one expansion lists, with the text by which each is stored and compared."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self, overload

import orjson

from ladon import codec
from ladon.base.shapes import fields_of
from ladon.base.text import redact
from ladon.engine.keys import follow_key, has_key
from ladon.plugins.models import Ref

_LARGE = 512


class UnstorableRefError(codec.CodecError):
    def __init__(self, ref: object, cause: Exception) -> None:
        super().__init__(redact(f"the ref {ref!s:.200}: {cause}"))


class EncodedRefs(Sequence[object]):
    """Equal refs have equal texts. Stored ones are decoded only when they are asked for."""

    def __init__(
        self,
        texts: list[bytes],
        shared: dict[str, str],
        repeated: set[str],
        has_keys: bool,
        refs: Sequence[object] | None,
    ) -> None:
        self.texts = texts
        self.shared = shared
        """Large values that the refs carry, such as their parent's record, by their hash."""
        self.repeated = repeated
        """The addresses that several of the refs have."""
        self.has_keys = has_keys
        self._refs = refs
        self._decoder: SharedDecoder | None = None

    @classmethod
    def of(cls, refs: Sequence[object]) -> Self:
        """Raises ``UnstorableRefError``."""
        texts: list[bytes] = []
        encoder: _SharingEncoder | None = None
        for ref in refs:
            try:
                # A short ref has no large value in it, so both ways give it the same text.
                if encoder is None:
                    text = codec.dumps(ref)
                    if len(text) >= _LARGE:
                        encoder = _SharingEncoder()
                if encoder is not None:
                    text = orjson.dumps(encoder.encode(ref))
            except (codec.CodecError, orjson.JSONEncodeError) as error:
                raise UnstorableRefError(ref, error) from None
            texts.append(bytes(memoryview(text)))  # orjson leaves a kilobyte or more spare in it
        return cls.of_texts(texts, encoder.large if encoder else {}, refs)

    @classmethod
    def of_texts(cls, texts: list[bytes], shared: dict[str, str], refs: Sequence[object]) -> Self:
        repeated: set[str] = set()
        if len(refs) > 1:
            counts = Counter(map(address_of, refs))
            repeated = {address for address, count in counts.items() if count > 1 and address}
        return cls(texts, shared, repeated, any(map(has_key, refs)), refs)

    def remove_passwords(self) -> bool:
        """From the texts, and not from the refs. Returns whether there were any."""
        texts = [redact(text.decode()).encode() if b"@" in text else text for text in self.texts]
        shared = {digest: redact(text) for digest, text in self.shared.items()}
        had_passwords = texts != self.texts or shared != self.shared
        self.texts = texts
        self.shared = shared
        return had_passwords

    def dumps(self) -> bytes:
        header = [self.shared, [*map(_utf8, self.repeated)], self.has_keys]
        return b"\n".join([orjson.dumps(header), *self.texts])

    @classmethod
    def loads(cls, data: bytes) -> Self:
        header, *texts = data.split(b"\n")
        shared, repeated, has_keys = orjson.loads(header)
        return cls(texts, shared, set(repeated), has_keys, None)

    def __len__(self) -> int:
        return len(self.texts)

    @overload
    def __getitem__(self, index: int) -> object: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[object]: ...
    def __getitem__(self, index: int | slice) -> object:
        if self._refs is not None:
            return self._refs[index]
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if self._decoder is None:
            self._decoder = SharedDecoder(self.shared, typed=True)
        return self._decoder.loads(self.texts[index])


def address_of(ref: object) -> str | None:
    """What a ref is known by while its other parts change: its key, or else its URL."""
    if type(ref) is Ref and ref.key is None and _is_plain_url(ref.url):
        return ref.url
    if isinstance(ref, Ref | str):
        return _utf8(redact(str(follow_key(ref))))
    fields = fields_of(ref) or ref
    url = fields.get("url") if isinstance(fields, Mapping) else None
    return _utf8(redact(url)) if isinstance(url, str) else None


def _is_plain_url(url: object) -> bool:
    """Whether it is its own address, as nearly every URL is."""
    if type(url) is not str or "#" in url or "@" in url:
        return False
    return url.isascii() and url.count("/") > 2


def _utf8(text: str) -> str:
    """Without the lone surrogates that JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class SharedDecoder(codec.Decoder):
    """Decodes each shared value once."""

    def __init__(self, texts: Mapping[str, str], *, typed: bool) -> None:
        super().__init__(typed, self._shared_value)
        self._texts = texts
        self._values: dict[str, object] = {}

    def _shared_value(self, digest: str) -> object:
        if digest not in self._values:
            self._values[digest] = self.loads(self._texts[digest])
        return self._values[digest]


class _SharingEncoder(codec.Encoder):
    """Puts a hash in the place of each large value inside a ref, and encodes that value once."""

    def __init__(self) -> None:
        super().__init__()
        self.large: dict[str, str] = {}
        self._known: dict[int, tuple[object, Any]] = {}  # the object, so that its id stays its own

    def encode(self, value: Any, depth: int = 0) -> Any:
        if depth and id(value) in self._known:
            return self._known[id(value)][1]
        data = super().encode(value, depth)
        if not depth:
            return data
        text = orjson.dumps(data).decode()
        if len(text.encode()) < _LARGE:
            return data
        digest = hashlib.blake2b(redact(text).encode(), digest_size=16).hexdigest()
        self.large[digest] = text
        self._known[id(value)] = value, {"$": "shared", "v": digest}
        return self._known[id(value)][1]
