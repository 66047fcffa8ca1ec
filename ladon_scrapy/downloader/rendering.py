"""Decides which calls get the browser. Only such a call imports ``ladon_scrapy.browser``."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Protocol

from scrapy.crawler import Crawler
from scrapy.utils.misc import load_object

from ladon.base.errors import FatalCallError, MissingExtraError
from ladon.base.extras import require_extra
from ladon.networking.calls import Call
from ladon.networking.errors import RenderError
from ladon.networking.render import Render
from ladon.networking.types import Result
from ladon.networking.urls import route_of
from ladon_scrapy.downloader.pending import policy_of
from ladon_scrapy.downloader.shells import is_html, is_script_shell

Fetch = Callable[[Call], Awaitable[Result[Any]]]

_RENDERER = "ladon_scrapy.browser.renderer.Renderer"  # a layer above, loaded as a component is
_CONDITIONS = ("if-none-match", "if-modified-since")


class _Renderer(Protocol):
    async def render(self, call: Call, document: Result[Any], render: Render) -> Result[Any]: ...

    def cancel(self) -> None: ...


class NoBrowserError(FatalCallError):
    """Playwright or Chromium is not installed, or does not start."""


class Rendering:
    """A rendered call fetches its document as any call does, and hands that to the browser."""

    def __init__(self, crawler: Crawler, fetch: Fetch, fetch_for_page: Fetch) -> None:
        self._crawler = crawler
        self._fetch = fetch
        self._fetch_for_page = fetch_for_page
        self._renderer: _Renderer | None = None
        config = policy_of(crawler).config
        self._choice = config.render
        self._skipped = config.skip_requests
        self.is_default = bool(config.render)
        """Whether a call that does not say may be rendered."""

    async def fetch(self, call: Call) -> Result[Any]:
        choice = call.render
        if choice in (None, "auto") and self._choice is not None:
            choice = self._choice
        if not choice or call.method != "GET" or call.to_disk:
            return await self._fetch(call)
        is_asked_for = choice != "auto"
        is_certain = is_asked_for or bool(route_of(str(call.url)))
        document = await self._fetch(_unconditional(call) if is_certain else call)
        if not (is_html(document) and 200 <= dict.get(document.meta, "status_code", 0) < 300):
            return document
        if not (is_certain or is_script_shell(document.value or b"")):
            return document
        try:
            return await self._started().render(call, document, self._render_of(call))
        except NoBrowserError as error:
            if is_asked_for:
                raise
            url = document.meta["url"]
            return failed(document, RenderError(f"{url} is filled in by scripts, and {error}"))

    def cancel(self) -> None:
        if self._renderer is not None:
            self._renderer.cancel()

    def _render_of(self, call: Call) -> Render:
        """The call's own, or else the config's."""
        given = (each for each in (call.render, self._choice) if isinstance(each, Render))
        render = next(given, Render())
        return replace(render, skip_requests=render.skip_requests or self._skipped)

    def _started(self) -> _Renderer:
        if self._renderer is None:
            try:
                require_extra("browser")
            except MissingExtraError as error:
                raise NoBrowserError(str(error)) from None
            self._renderer = load_object(_RENDERER)(self._crawler, self._fetch_for_page)
        return self._renderer


def failed(document: Result[Any], error: Exception) -> Result[Any]:
    """The result of a call whose document arrived, but could not be rendered."""
    return Result(None, error, document.meta | {"final_error": type(error).__name__})


def _unconditional(call: Call) -> Call:
    """That a document is unchanged says nothing of the data that its scripts will fetch."""
    headers = call.headers or {}
    kept = {name: headers[name] for name in headers if str(name).lower() not in _CONDITIONS}
    return call if len(kept) == len(headers) else replace(call, headers=kept)
