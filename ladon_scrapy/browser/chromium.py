"""Starts and ends the browser."""

import asyncio
import contextvars
import logging
import os
import shutil
from pathlib import Path

from playwright.async_api import Browser, Error, Playwright, async_playwright

from ladon_scrapy.downloader.rendering import NoBrowserError

logger = logging.getLogger(__name__)

_PROGRAMS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
_CLOSE_SECONDS = 5
# Requests are answered before they reach the browser's network. What cannot be intercepted, such as
# a WebSocket, WebRTC or the browser's own traffic, is sent to a proxy whose name never resolves.
_NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://no-network.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the headless shell's name for it
)
# This list replaces Playwright's, since Chromium reads only the last one.
_DISABLED_FEATURES = (
    # Background traffic, and changes to a page's URL
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
    # New frames and processes for each navigation
    "PaintHolding",
    "ProactivelySwapBrowsingInstance",
    "RenderDocument",
    "SpareRendererForSitePerProcess",
    # The toolbar of each unseen window, which is itself a web page
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
)
LIGHTER = (
    "--blink-settings=imagesEnabled=false,defaultTextEncodingName=utf-8",
    "--disable-remote-fonts",
    "--disable-gpu",
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
)


class Chromium:
    """One browser process. A task holds it, so it also ends with a loop that cancels its tasks.

    If this process is killed, Playwright's driver sees its input close, and ends the browser.
    """

    def __init__(self, program: str | None) -> None:
        self._started: asyncio.Future[Browser] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        # Playwright's tasks live on, and would keep the context of the first stage call.
        self._life = asyncio.create_task(self._live(program), context=contextvars.Context())

    async def started(self) -> Browser:
        return await asyncio.shield(self._started)

    async def close(self) -> None:
        """The driver kills a browser that hangs, but later than this waits for."""
        self._closing.set()
        await asyncio.wait([self._life], timeout=_CLOSE_SECONDS)

    async def _live(self, program: str | None) -> None:
        try:
            async with async_playwright() as playwright:
                browser = await _launch(playwright, program or _find())
                logger.info("Rendering pages in Chromium %s", browser.version)
                self._started.set_result(browser)
                await self._closing.wait()
        except NoBrowserError as error:
            self._started.set_exception(error)
        except Exception as error:
            if not self._started.done():  # such as on Windows, where Scrapy's loop starts nothing
                self._started.set_exception(NoBrowserError(f"Playwright does not start: {error!r}"))
        self._started.exception()  # there may be no caller left to retrieve it


def _find() -> str | None:
    """A Chromium on the ``PATH``, or ``None`` for Playwright's own."""
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


async def _launch(playwright: Playwright, program: str | None) -> Browser:
    async def launch(in_sandbox: bool) -> Browser:
        return await playwright.chromium.launch(
            executable_path=program,
            args=[*_NO_NETWORK, *LIGHTER],
            chromium_sandbox=in_sandbox,
            # A terminal signals the driver too, but the run decides when the browser ends.
            handle_sigint=False,
            handle_sigterm=False,
            handle_sighup=False,
        )

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    try:
        if is_root:
            refusal = "it has none for root"
        else:
            try:
                return await launch(in_sandbox=True)
            except Error as error:
                if not _is_sandbox_refusal(error.message):
                    raise
                refusal = "this system does not allow one"
        browser = await launch(in_sandbox=False)
    except Error as error:
        raise NoBrowserError(_why_no_start(program, error)) from None
    logger.warning("Chromium runs pages' scripts without its sandbox, since %s", refusal)
    return browser


def _is_sandbox_refusal(message: str) -> bool:
    """Playwright words the usual refusal anew, and quotes Chromium for the others."""
    signs = ("sandboxing failed", "No usable sandbox", "SUID sandbox", "move to new namespace")
    return any(sign in message for sign in signs)


def _why_no_start(program: str | None, error: Error) -> str:
    if program is None and "Executable doesn't exist" in error.message:
        return (
            "rendering needs Chromium, and none is on the PATH: install it, or run "
            "`playwright install chromium`"
        )
    name = Path(program).name if program else "Playwright's Chromium"
    return f"{name} does not start: {error.message[:2000]}"
