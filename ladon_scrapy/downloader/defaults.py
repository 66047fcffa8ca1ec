"""The settings that Ladon's crawlers run with, beneath whatever the user has chosen."""

import logging
from collections.abc import Mapping
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from ladon.version import __version__

_ADDON = SETTINGS_PRIORITIES["addon"]
FORCED = 100
"""Above the command line, for what the engine cannot work without."""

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
    "USER_AGENT": f"Ladon/{__version__}",
    "DOWNLOAD_DELAY_JITTER": 0.0,
    "LADON_ROBOTS_RETRY_SECONDS": 5.0,
    # Right answers. An API that is asked for text/html may answer with a page.
    "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*"},
    # Below the 5 s at which common servers close an idle connection, so that we rarely race them.
    "CONNECTION_KEEPALIVE_TIMEOUT": 4.0,
    # The traversal bounds what is in flight, and takes calls first come, first served.
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    "SCHEDULER_PRIORITY_QUEUE": "ladon_scrapy.compat.components.PriorityQueue",
    "STATS_CLASS": "ladon_scrapy.compat.components.Stats",
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    "LOG_FORMATTER": "ladon_scrapy.compat.logs.QuietFormatter",
}

_REQUIRED = {
    "HTTPERROR_ALLOW_ALL": True,  # an adapter sees every status
    "DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS": True,  # so that a damaged body is retried
    "RESPONSE_MAX_ACTIVE_SIZE": 0,
}

SPIDER: dict[str, Any] = {
    "ROBOTSTXT_OBEY": True,
    "AUTOTHROTTLE_ENABLED": True,
    "AUTOTHROTTLE_START_DELAY": 0.1,
    "AUTOTHROTTLE_TARGET_CONCURRENCY": 4.0,
    "CONCURRENT_REQUESTS": 64,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "RETRY_HTTP_CODES": ",".join(map(str, [408, 429, *range(500, 600)])),  # one line in the log
    "FEED_MODE": "append",
    "FEED_EXPORT_ENCODING": "utf-8",
    "LOG_LEVEL": "INFO",
    "LOGSTATS_INTERVAL": 0,  # the spider reports its own progress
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
STOCK_FEEDS = "scrapy.extensions.feedexport.FeedExporter"
_STOCK = "scrapy.downloadermiddlewares."
_OURS = "ladon_scrapy.middlewares."
_REPLACED = {
    "offsite.OffsiteMiddleware": "offsite.OffsiteMiddleware",
    "robotstxt.RobotsTxtMiddleware": "robots.RobotsMiddleware",
    "defaultheaders.DefaultHeadersMiddleware": "identity.IdentityMiddleware",
    "httpauth.HttpAuthMiddleware": "identity.BasicAuthMiddleware",
    "retry.RetryMiddleware": "retry.BackoffRetryMiddleware",
    "httpcompression.HttpCompressionMiddleware": "decompress.DecompressionMiddleware",
    "redirect.RedirectMiddleware": "redirect.SafeRedirectMiddleware",
    "cookies.CookiesMiddleware": "cookies.LazyCookiesMiddleware",
    "httpproxy.HttpProxyMiddleware": "proxy.ProxyMiddleware",
    "httpcache.HttpCacheMiddleware": "cache.CacheMiddleware",
}
_LIGHTER = {
    "downloadtimeout.DownloadTimeoutMiddleware": "Timeout",
    "useragent.UserAgentMiddleware": "UserAgent",
    "stats.DownloaderStats": "TrafficStats",
}
_ADDED = {
    "breaker.BreakerMiddleware": 75,
    "identity.AuthObjectMiddleware": 560,
    "resend.ResendMiddleware": 800,
    "recording.RecordingMiddleware": 950,
}


def apply_defaults(settings: BaseSettings, defaults: Mapping[str, Any]) -> None:
    """Make these the settings of a Ladon crawler. What was chosen above an add-on's rank stays."""
    settings.setdict({**ENGINE, **defaults}, _ADDON)
    settings.setdict(_REQUIRED, FORCED)
    insist(settings, "DOWNLOADER", "ladon_scrapy.downloader.paced.PacedDownloader")
    for stock, ours in _REPLACED.items():
        replace_component(settings, "DOWNLOADER_MIDDLEWARES", _STOCK + stock, _OURS + ours)
    for stock, ours in _LIGHTER.items():
        replace_component(
            settings,
            "DOWNLOADER_MIDDLEWARES",
            _STOCK + stock,
            f"ladon_scrapy.compat.components.{ours}",
        )
    for ours, order in _ADDED.items():
        settings["DOWNLOADER_MIDDLEWARES_BASE"][_OURS + ours] = order
    settings["DOWNLOAD_HANDLERS_BASE"].update(_HANDLERS, "default")
    if not settings.getbool("TWISTED_REACTOR_ENABLED"):
        keep_handlers(settings)
    _drop_idle_components(settings)


def keep_handlers(settings: BaseSettings) -> None:
    """Without a reactor, Scrapy writes handlers of its own over those in the base."""
    chosen = settings["DOWNLOAD_HANDLERS"]
    for scheme, handler in _HANDLERS.items():
        chosen.set(scheme, chosen[scheme] if scheme in chosen else handler, "project")  # noqa: SIM401


def _drop_idle_components(settings: BaseSettings) -> None:
    """Stock components with nothing to do still cost their import, or a call per request."""
    idle: dict[str, dict[str, str | None]] = {
        "EXTENSIONS": {
            "scrapy.extensions.telnet.TelnetConsole": "TELNETCONSOLE_ENABLED",
            "scrapy.extensions.remote_control.RemoteControl": "REMOTE_CONTROL_ENABLED",
        },
        "DOWNLOADER_MIDDLEWARES": {
            _OURS + "cache.CacheMiddleware": "HTTPCACHE_ENABLED",
            _STOCK + "uriuserinfo.UriUserInfoMiddleware": None,  # the bridge takes credentials out
        },
    }
    for kind, components in idle.items():
        for path, switch in components.items():
            if switch is None or not settings.getbool(switch):
                settings[f"{kind}_BASE"].pop(path, None)


def replace_component(settings: BaseSettings, kind: str, stock: str, ours: str | None) -> None:
    """Ours takes the stock one's place: moved, or switched off, wherever the user did that."""
    order = settings[f"{kind}_BASE"].pop(stock, None)
    chosen = settings.getdict(kind)
    for key in list(chosen):
        if stock == (key if isinstance(key, str) else f"{key.__module__}.{key.__qualname__}"):
            order = chosen.pop(key)
            settings.set(kind, chosen, _rank(settings, kind))
    if ours is not None and order is not None:
        settings[f"{kind}_BASE"][ours] = order


def insist(settings: BaseSettings, name: str, ours: str) -> None:
    """Set a component that the engine is built around."""
    if _rank(settings, name) > _ADDON and settings[name] != ours:
        logging.getLogger(__name__).warning(
            "Ladon runs with its own %s, not %s", name, settings[name]
        )
    settings.set(name, ours, FORCED)


def _rank(settings: BaseSettings, name: str) -> int:
    return settings.getpriority(name) or 0
