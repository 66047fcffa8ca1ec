"""The benchmark adapter, with no overlap between its calls."""

from adapter import Sync


class Plugin(Sync):
    concurrent = False
