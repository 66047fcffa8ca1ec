"""The shapes of an adapter's own database layer. No runner calls these: callbacks do."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol, runtime_checkable

logger = logging.getLogger(__name__)


@dataclass
class RunRecord:
    """One run, to be written when it starts and again when it ends."""

    run_id: str
    plugin_name: str
    top_ref: str
    started_at: datetime
    status: Literal["running", "done", "failed", "not_ready", "partial"]
    finished_at: datetime | None = None
    leaves_consumed: int = 0
    leaves_persisted: int = 0
    leaves_failed: int = 0
    branch_errors: int = 0
    errors: tuple[str, ...] = ()


@runtime_checkable
class Repository(Protocol):
    """The shape of your own store of records. No runner calls it: your callback does."""

    def write_leaf(self, record: Any, run_id: str) -> None:
        """Store one record."""


@runtime_checkable
class RunAudit(Protocol):
    """The shape of your own store of runs."""

    def record_run(self, run: RunRecord) -> None:
        """Insert the run, or replace the one with its ``run_id``."""

    def get_last_run(self, plugin_name: str, status: str | None = "done") -> RunRecord | None:
        """The plugin's latest run with this status, or with any if that is ``None``."""


class NullRepository:
    """A repository and run audit that keeps nothing."""

    def __init__(self, *, silent: bool = False) -> None:
        if not silent:
            logger.warning(
                "NullRepository discards every record; pass silent=True if that is meant"
            )

    def write_leaf(self, record: Any, run_id: str) -> None:
        """Keep nothing."""

    def record_run(self, run: RunRecord) -> None:
        """Keep nothing."""

    def get_last_run(self, plugin_name: str, status: str | None = "done") -> RunRecord | None:
        return None
