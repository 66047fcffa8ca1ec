"""The settings that Ladon's crawlers run with, beneath whatever the user has chosen."""

from collections.abc import Mapping
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from ladon.version import __version__

_ADDON = SETTINGS_PRIORITIES["addon"]
FORCED = 100
"""Above the command line, for what the engine cannot work without."""

USER_AGENT = f"Ladon/{__version__}"
# These take the rank of Scrapy's own defaults. Scraping APIs forward headers of any higher rank.
_HEADERS = {
    "USER_AGENT": USER_AGENT,
    # An API that is asked for text/html may answer with a page.
    "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*"},
}


class _Statuses(list[int]):
    """Takes one line of the start-up log, where a plain list takes one for each status."""

    def __repr__(self) -> str:
        rest = [status for status in self if not 500 <= status < 600]
        return f"{rest} + 5xx" if len(set(self)) - len(rest) == 100 else super().__repr__()


ENGINE: dict[str, Any] = {
    # Safety
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_MAXSIZE": 64 * 1024**2,
    "LADON_DOWNLOAD_MAXSIZE": 64 * 1024**3,
    "DOWNLOAD_TIMEOUT": 30.0,
    "METAREFRESH_ENABLED": False,
    "REFERER_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    # Politeness
    "DOWNLOAD_DELAY_JITTER": 0.0,
    "LADON_ROBOTS_RETRY_SECONDS": 5.0,
    # Below the 5 s at which common servers close an idle connection, so that we rarely race them.
    "CONNECTION_KEEPALIVE_TIMEOUT": 4.0,
    "LADON_BROWSER_TABS": 4,
    "STATS_CLASS": "ladon_scrapy.compat.components.Stats",
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    "LOG_FORMATTER": "ladon_scrapy.compat.logs.QuietFormatter",
}

SPIDER: dict[str, Any] = {
    "ROBOTSTXT_OBEY": True,
    "AUTOTHROTTLE_ENABLED": True,
    "AUTOTHROTTLE_START_DELAY": 0.1,
    "AUTOTHROTTLE_TARGET_CONCURRENCY": 4.0,
    "CONCURRENT_REQUESTS": 64,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "RETRY_HTTP_CODES": _Statuses([408, 429, *range(500, 600)]),
    "FEED_MODE": "append",  # where the storage can
    "FEED_EXPORT_ENCODING": "utf-8",
    "LOG_LEVEL": "INFO",
}

LIBRARY: dict[str, Any] = {
    "RETRY_TIMES": 0,
    "RETRY_HTTP_CODES": [429, 503],
    "LADON_OUTAGE_PATIENCE": 0,
    # The caller's own concurrency is the limit that counts.
    "CONCURRENT_REQUESTS": 512,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 512,
    "LOGSTATS_INTERVAL": 0,
    "LOG_VERSIONS": [],
    "MEMUSAGE_ENABLED": False,
    "STATS_DUMP": False,
}

HANDLER = "ladon_scrapy.http11.handler.HttpHandler"
_HANDLERS = {"http": HANDLER, "https": HANDLER} | dict.fromkeys(
    ("data", "file", "ftp", "ftps", "s3")
)


def apply_defaults(settings: BaseSettings, defaults: Mapping[str, Any]) -> None:
    """Make these the settings of a Ladon crawler. What was chosen above an add-on's rank stays."""
    settings.setdict({**ENGINE, **defaults}, _ADDON)
    settings.setdict(_HEADERS, "default")
    settings["DOWNLOAD_HANDLERS_BASE"].update(_HANDLERS, "default")
    if not settings.getbool("TWISTED_REACTOR_ENABLED"):
        keep_handlers(settings)


def keep_handlers(settings: BaseSettings) -> None:
    """Without a reactor, Scrapy writes handlers of its own over those in the base."""
    chosen = settings["DOWNLOAD_HANDLERS"]
    for scheme, handler in _HANDLERS.items():
        chosen.set(scheme, chosen[scheme] if scheme in chosen else handler, "project")
