"""Record keys: records with equal keys are one record, and the first of a run is kept."""

import hashlib
from collections.abc import Mapping, Sequence

from ladon import codec
from ladon.base.shapes import fields_of
from ladon.engine.keys import KeySet
from ladon.plugins.errors import PluginError


class MissingKeyError(PluginError):
    """A record has no value in a field of its key."""


class RecordKeys:
    def __init__(self, fields: Sequence[str]) -> None:
        self.fields = tuple(fields)
        self.taken = KeySet()
        """The names of the run's records so far."""
        self.repeats = 0

    def name_of(self, record: object) -> str:
        """A hash of the record's key, which is the same for a stored copy of the record."""
        fields = fields_of(record) or record
        if not isinstance(fields, Mapping):
            fields = {"value": record}
        values = [fields.get(name) for name in self.fields]
        for name, value in zip(self.fields, values, strict=True):
            if value is None or (isinstance(value, str) and not value.strip()):
                known = ", ".join(map(str, fields))[:200]
                raise MissingKeyError(f"the record has no value for its key {name!r} ({known})")
        if not all(type(value) in (str, int) for value in values):
            values = codec.loads_untyped(codec.dumps(values, lenient=True))
        return hashlib.blake2b(codec.dumps(values), digest_size=12).hexdigest()

    def claim(self, record: object) -> bool:
        """Whether this is the first record with its key. Raises ``MissingKeyError``."""
        is_first = self.taken.add(self.name_of(record))
        if not is_first:
            self.repeats += 1
        return is_first

    def close(self) -> None:
        self.taken.close()
