"""The limit on how much a page can make its reader do."""

# Nested matches, spans and itemref all repeat parts of a page, so a small one could fill memory.
_MOST_REPEATED = 32_000_000


class PageError(Exception):
    """Why a page cannot be read. ``Page`` adds the URL, and raises the stage's own error."""


class Allowance:
    """How many more characters one call of a ``Page`` method may read or produce."""

    def __init__(self, page_size: int, cause: str) -> None:
        self._limit = _MOST_REPEATED + 4 * page_size
        self._spent = 0
        self._cause = cause

    def spend(self, characters: int) -> None:
        self._spent += characters
        if self._spent > self._limit:
            raise PageError(f"{self._cause} would give over {self._limit:,} characters")
