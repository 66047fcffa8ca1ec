"""The base class by which an adapter offers its database to an MCP server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class LadonMCPAdapter(ABC):
    """Offers an adapter's database to an MCP server, through the entry points ``ladon.mcp``."""

    def __init__(self, db_path: str) -> None:
        self.db_path = db_path

    @property
    @abstractmethod
    def adapter_name(self) -> str:
        """The name by which the server knows this adapter."""

    @abstractmethod
    def mcp_tools(self) -> list[Callable[..., Any]]:
        """Plain functions, each of which becomes a tool."""

    def mcp_resources(self) -> list[tuple[str, Callable[..., Any]]]:
        """Pairs of a URI template and the function that answers it."""
        return []
