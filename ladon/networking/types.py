"""What a call returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T_co = TypeVar("T_co", covariant=True, default=bytes)
E_co = TypeVar("E_co", covariant=True, bound=Exception, default=Exception)


@dataclass(frozen=True)
class Result(Generic[T_co, E_co]):
    """What every call returns. Network trouble is in ``error``, and is never raised."""

    value: T_co | None
    """The body as bytes; for ``head`` the headers, and for ``download`` a ``Download``."""
    error: E_co | None
    """An ``HttpClientError``, or ``None`` if a response arrived."""
    meta: dict[str, Any] = field(default_factory=dict)
    """``method``, the final ``url``, ``attempts``, ``timeout_s`` and ``elapsed_s``. With a
    response, ``status_code``, ``reason`` and ``headers``; with an error, ``final_error``. Also the
    call's ``context``, and its keys.
    """

    @property
    def ok(self) -> bool:
        """Whether a response arrived. A 404 is a response."""
        return self.error is None


def Ok[T](value: T, meta: Mapping[str, Any] | None = None) -> Result[T, Any]:
    """A result that holds a value."""
    return Result(value, None, dict(meta or {}))


def Err[E: Exception](error: E, meta: Mapping[str, Any] | None = None) -> Result[Any, E]:
    """A result that holds an error."""
    return Result(None, error, dict(meta or {}))


class ResponseHeaders(Mapping[str, str]):
    """Headers by name in any letter case. A repeated header's values are joined by commas."""

    __slots__ = ("_raw",)

    def __init__(self, raw: dict[bytes, list[bytes]]) -> None:
        self._raw = raw

    def __getitem__(self, name: str) -> str:
        wanted = name.lower().encode()
        for key, values in self._raw.items():
            if key.lower() == wanted:
                return b", ".join(values).decode("latin-1")
        raise KeyError(name)

    def get_all(self, name: str) -> list[str]:
        """The value of each line of this header."""
        wanted = name.lower().encode()
        lines = (values for key, values in self._raw.items() if key.lower() == wanted)
        return [value.decode("latin-1") for values in lines for value in values]

    def lines(self) -> list[tuple[str, str]]:
        """The name and value of each line."""
        return [
            (key.decode("latin-1"), value.decode("latin-1"))
            for key, values in self._raw.items()
            for value in values
        ]

    def __iter__(self) -> Iterator[str]:
        return (key.decode("latin-1") for key in self._raw)

    def __len__(self) -> int:
        return len(self._raw)

    def __repr__(self) -> str:
        return repr(dict(self))
