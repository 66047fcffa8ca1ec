"""Records and other values, as the text and the names that a draft stores them under."""

import time
from collections.abc import Callable, Sequence

from ladon import codec
from ladon.base.text import redact
from ladon.engine.keys import KeySet
from ladon.engine.record_keys import RecordKeys
from ladon.jobs import naming
from ladon.jobs.entries import OpenNode
from ladon.jobs.records import NewRecord
from ladon.jobs.state import Crawl


class Values:
    def __init__(
        self,
        draft: Crawl,
        save_state: Callable[[], None],
        keys: RecordKeys | None,
        *,
        keeps_text: bool,
    ) -> None:
        """``keeps_text`` stores what a pipeline may add, such as a database's id, as its text."""
        self.names = keys.taken if keys else KeySet()
        """Of the draft's records so far."""
        self._draft = draft
        self._save_state = save_state
        self._keys = keys
        self._keeps_text = keeps_text
        self._sampled: set[type] = set()

    def text(self, value: object, *, lenient: bool = False) -> str:
        text = codec.dumps(value, lenient=lenient).decode()
        if type(value) not in self._sampled:
            self._keep_sample(type(value), text)
        return text

    def sample(self, refs: Sequence[object]) -> None:
        """Keep a sample of each class among these refs, which can all be stored."""
        for cls, ref in {type(ref): ref for ref in refs}.items():
            if cls not in self._sampled:
                self.text(ref)

    def _keep_sample(self, cls: type, text: str) -> None:
        self._sampled.add(cls)
        kind = f"{cls.__module__}:{cls.__qualname__}"
        if kind not in self._draft.samples and '"class":' in text:
            self._draft.samples[kind] = redact(text)
            self._save_state()

    def records(self, owner: OpenNode | None, items: Sequence[object]) -> list[NewRecord]:
        texts = [self.text(item, lenient=self._keeps_text) for item in items]
        node = owner.id if owner else None
        now = time.time()
        records = []
        for name, text in zip(self._names_of(owner, items, texts), texts, strict=True):
            is_free = self._keys is not None or self.names.add(name)  # a key was claimed before
            records.append(NewRecord(node, name, name if is_free else None, now, text))
        return records

    def _names_of(
        self, owner: OpenNode | None, items: Sequence[object], texts: list[str]
    ) -> list[str]:
        if self._keys is not None:
            return [self._keys.name_of(item) for item in items]
        if owner is None:
            return [naming.record_name(b"", text) for text in texts]
        is_page = owner.id < 0
        if len(texts) == 1 and not (is_page and self._draft.is_incremental):
            return [naming.only_record_name(owner.name)]
        scope = b"" if is_page else owner.name  # a listing's rows move between its pages
        return [naming.record_name(scope, text) for text in texts]
