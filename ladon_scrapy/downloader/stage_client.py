"""The client that adapters get under the spider."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ladon.engine.greenlets import current_greenlet
from ladon.networking.calls import Call, SyncCalls
from ladon.networking.policy import HostControls, Policy
from ladon.networking.tracker import prepared, tracked
from ladon.networking.types import Result


class StageClient(HostControls, SyncCalls):
    """One client for sync and async stages, since a constructor gets it before its kind is known.

    A sync stage runs in a greenlet and gets the result. An async one gets a coroutine.
    """

    def __init__(self, policy: Policy, fetch: Callable[[Call], Awaitable[Result[Any]]]) -> None:
        self._policy = policy
        self._fetch = fetch

    def _send(self, call: Call) -> Any:
        greenlet = current_greenlet()
        if greenlet is not None:
            return tracked(greenlet.wait(self._fetch(prepared(call))))
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError(
                "the spider's client cannot be called from a thread of the adapter's own: the "
                "stage that waits for that thread holds up the engine. The spider overlaps "
                "calls itself."
            ) from None
        return self._send_async(call)

    async def _send_async(self, call: Call) -> Result[Any]:
        return tracked(await self._fetch(prepared(call)))

    def close(self) -> None:
        """The spider closes its own engine."""

    async def aclose(self) -> None:
        """The spider closes its own engine."""
