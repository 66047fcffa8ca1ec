"""A job's records, as feeds get them."""

from typing import NamedTuple


class StoredRecord(NamedTuple):
    seq: int
    """Grows with each record that is stored, with gaps."""
    item: object
    id: str
    """Stays the same when an update changes the record."""
    parent: int
    """The node whose expansion listed its leaf."""
