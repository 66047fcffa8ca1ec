"""The base class by which an adapter offers its database to an MCP server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class LadonMCPAdapter(ABC):
    """Found by servers through the ``ladon.mcp`` entry point group."""

    def __init__(self, db_path: str) -> None:
        self.db_path = db_path

    @property
    @abstractmethod
    def adapter_name(self) -> str: ...

    @abstractmethod
    def mcp_tools(self) -> list[Callable[..., Any]]:
        """Plain functions, each of which becomes a tool."""

    def mcp_resources(self) -> list[tuple[str, Callable[..., Any]]]:
        """Pairs of a URI template and the function that answers it."""
        return []
