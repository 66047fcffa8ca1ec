"""Our components in the places of Scrapy's, once the project's add-ons have had their say."""

import logging

from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.misc import load_object

from ladon_scrapy.downloader.defaults import FORCED, USER_AGENT

logger = logging.getLogger(__name__)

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
    "pushback.LastPushbackMiddleware": 1,
    "breaker.BreakerMiddleware": 75,
    "pushback.PushbackMiddleware": 555,
    "identity.AuthObjectMiddleware": 560,
    "failover.ProxyFailoverMiddleware": 570,
    "addresses.PrivateAddressMiddleware": 790,
    "resend.ResendMiddleware": 800,
    "recording.RecordingMiddleware": 950,
}


# Settings that a project cannot change, each with its value and the reason.
_FIXED = {
    "DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS": (True, "Ladon retries a damaged body"),
    "RESPONSE_MAX_ACTIVE_SIZE": (0, "Ladon limits calls, not their bytes"),
    "SCHEDULER_DISK_QUEUE": (default_settings.SCHEDULER_DISK_QUEUE, "a job stores no requests"),
}


class EngineAddon:
    """The last add-on to run, so that the others find the stock components where they expect."""

    @classmethod
    def install(cls, settings: BaseSettings) -> None:
        settings["ADDONS"].set(f"{cls.__module__}.{cls.__name__}", 10**9, FORCED)

    def update_settings(self, settings: BaseSettings) -> None:
        _name_idle_settings(settings)
        _choose_downloader(settings)
        _choose_queues(settings)
        _drop_idle_components(settings)
        _leave_user_agent_to_zyte(settings)


def _name_idle_settings(settings: BaseSettings) -> None:
    for name, (value, reason) in _FIXED.items():
        if 0 < _rank(settings, name) < FORCED and str(settings[name]) != str(value):
            logger.warning("%s has no effect: %s", name, reason)
        settings.set(name, value, FORCED)
    # A stage waits for each of its requests, so they all have dont_filter.
    if SETTINGS_PRIORITIES["addon"] < _rank(settings, "DUPEFILTER_CLASS") < FORCED:
        logger.warning("DUPEFILTER_CLASS has no effect on a stage's requests: use unique=1")
    for path, order in settings.getdict("DOWNLOADER_MIDDLEWARES").items():
        if order is not None and OffsiteMiddleware in getattr(load_object(path), "__mro__", ())[1:]:
            logger.warning("%s has no effect on a stage's requests, which have dont_filter", path)


def _choose_downloader(settings: BaseSettings) -> None:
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
    base = settings["DOWNLOADER_MIDDLEWARES_BASE"]
    if _OURS + "identity.IdentityMiddleware" not in base:
        base[_OURS + "identity.ConfigIdentityMiddleware"] = 400


def _choose_queues(settings: BaseSettings) -> None:
    """The traversal bounds what is in flight, and takes calls first come, first served."""
    if any(_rank(settings, f"SCHEDULER_{q}_QUEUE") for q in ("MEMORY", "START_MEMORY", "PRIORITY")):
        settings.set("SCHEDULER_MEMORY_QUEUE", "scrapy.squeues.FifoMemoryQueue", "default")
    else:
        ours = "ladon_scrapy.compat.components.PriorityQueue"
        settings.set("SCHEDULER_PRIORITY_QUEUE", ours, "default")


def _leave_user_agent_to_zyte(settings: BaseSettings) -> None:
    """scrapy-zyte-api leaves out Scrapy's default, and takes any other for the user's wish."""
    handlers = str(list(settings.getwithbase("DOWNLOAD_HANDLERS").values()))
    if "scrapy_zyte_api." in handlers and not _rank(settings, "USER_AGENT"):
        settings.set("USER_AGENT", default_settings.USER_AGENT, "default")
        settings.set("ROBOTSTXT_USER_AGENT", USER_AGENT, "default")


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
    if _rank(settings, name) and settings[name] != ours:
        logger.warning("Ladon runs with its own %s, not %s", name, settings[name])
    settings.set(name, ours, FORCED)


def _rank(settings: BaseSettings, name: str) -> int:
    return settings.getpriority(name) or 0
