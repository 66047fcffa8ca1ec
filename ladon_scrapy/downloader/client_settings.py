"""The one place where ``HttpClientConfig`` meets Scrapy's settings."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from ladon.base.errors import UsageError, nearest
from ladon.base.extras import require_extra
from ladon.base.options import json_object
from ladon.engine.loading import load
from ladon.networking.addresses import DEFAULT_PRIVATE_NETWORKS, FirstContact
from ladon.networking.config import HttpClientConfig
from ladon.networking.policy import Policy
from ladon.networking.proxy_pool import RoundRobinProxyPool
from ladon_scrapy.downloader.defaults import FORCED, HANDLER
from ladon_scrapy.downloader.recording_file import open_recording
lazy from ladon_scrapy.http11.curl_transport import browser_named

_FIELDS = [field.name for field in dataclasses.fields(HttpClientConfig)]
# The other fields have no setting of Scrapy's. Our components read them from the config.
_SETTINGS = {
    "user_agent": "USER_AGENT",
    "retries": "RETRY_TIMES",
    "verify_tls": "DOWNLOAD_VERIFY_CERTIFICATES",
    "timeout_seconds": "DOWNLOAD_TIMEOUT",
    "respect_robots_txt": "ROBOTSTXT_OBEY",
    "retry_on_status": "RETRY_HTTP_CODES",
}
_ADDON = SETTINGS_PRIORITIES["addon"]


def spider_policy(settings: BaseSettings) -> Policy:
    """Read ``LADON_CLIENT``. Where a field and a setting disagree, the higher rank wins."""
    fields = json_setting(settings, "LADON_CLIENT")
    for name in fields:
        if name not in _FIELDS:
            raise UsageError(f"LADON_CLIENT has no field {name!r}{nearest(name, _FIELDS)}")
    for name in ("auth", "proxy_pool"):  # objects, which JSON and Scrapy's copying cannot carry
        if isinstance(spec := fields.get(name), str):
            if (
                not re.fullmatch(r"[\w.]+:[\w.]+", spec)
                or find_spec(spec.split(":")[0].split(".")[0]) is None
            ):
                raise UsageError(
                    f"LADON_CLIENT: {name} must be a list, or name an object as module:name"
                )
            fields[name] = load(spec, name)
    if isinstance(fields.get("auth"), list):
        fields["auth"] = tuple(fields["auth"])
    try:
        if isinstance(fields.get("proxy_pool"), list):
            fields["proxy_pool"] = RoundRobinProxyPool(fields["proxy_pool"])
        config = HttpClientConfig(**{"backoff_base_seconds": 0.5, **fields})
    except ValueError as error:
        raise UsageError(f"LADON_CLIENT: {error}") from None
    _apply(settings, config, fields, settings.getpriority("LADON_CLIENT") or 0)
    # Who turns retries off or the breaker on has chosen to fail fast.
    retries = settings.getbool("RETRY_ENABLED") and settings.getint("RETRY_TIMES")
    patient = retries and config.circuit_breaker_failure_threshold is None
    settings.set("LADON_OUTAGE_PATIENCE", 60.0 if patient else 0.0, _ADDON)
    policy = Policy(config)
    policy.first_contact = FirstContact()
    policy.obeys_robots_tags = settings.getbool("LADON_OBEY_ROBOTS_TAGS")
    policy.default_headers = default_headers(settings)
    return policy


def default_headers(settings: BaseSettings) -> object:
    """The headers that Scrapy's settings add to every request, and the meta."""
    headers = sorted(settings.getdict("DEFAULT_REQUEST_HEADERS").items())
    meta = json.dumps(json_setting(settings, "LADON_REQUEST_META"), default=lambda _: None)
    return headers, settings["USER_AGENT"], meta


def apply_library_config(settings: BaseSettings, config: HttpClientConfig) -> None:
    """A field that differs from its default wins over ``settings=``."""
    usual = HttpClientConfig()
    stated = [name for name in _FIELDS if getattr(config, name) != getattr(usual, name)]
    _apply(settings, config, stated, FORCED)


def _apply(
    settings: BaseSettings, config: HttpClientConfig, stated: Iterable[str], rank: int
) -> None:
    for name in stated:
        if name in _SETTINGS and (value := getattr(config, name)) is not None:
            settings.set(
                _SETTINGS[name], sorted(value) if name == "retry_on_status" else value, rank
            )
    for header, value in config.default_headers.items():
        if header.lower() == "user-agent" and not config.user_agent:  # robots.txt must know it
            settings.set("USER_AGENT", value, rank)
    if config.proxies or config.proxy_pool is not None:
        settings.set("HTTPPROXY_ENABLED", True, FORCED)
    if config.impersonate:
        require_extra("cffi")
        settings.set("LADON_IMPERSONATE", browser_named(config.impersonate), FORCED)
        settings.setdict({"USER_AGENT": None, "DEFAULT_REQUEST_HEADERS": {}}, _ADDON)
        if settings.getwithbase("DOWNLOAD_HANDLERS")["https"] != HANDLER:
            raise UsageError('backend="curl-cffi" cannot work with your own DOWNLOAD_HANDLERS')
    elif any(url.lower().startswith("socks") for url in (config.proxies or {}).values()):
        require_extra("socks")
    json_setting(settings, "LADON_REQUEST_META")
    _check_scheduler(settings)
    _settle_private_networks(settings)
    # Settled here, since a replay turns ROBOTSTXT_OBEY off and must still follow the same links.
    settings.setdefault("LADON_OBEY_ROBOTS_TAGS", settings.getbool("ROBOTSTXT_OBEY"))
    _apply_recording(settings)


def _check_scheduler(settings: BaseSettings) -> None:
    scheduler = settings["SCHEDULER"]
    if "redis" in str(getattr(scheduler, "__module__", scheduler)).lower():
        raise UsageError(
            f"SCHEDULER={scheduler} cannot run Ladon: each request belongs to a call that waits in "
            "this process, and a shared queue would hand it to another. Use shard=K/N or --cluster."
        )


def _settle_private_networks(settings: BaseSettings) -> None:
    """From the setting, or else the environment, which a cluster's workers would not share."""
    name = "LADON_PRIVATE_NETWORKS"
    if settings[name] is None:
        settings.set(name, os.environ.get(name) or DEFAULT_PRIVATE_NETWORKS, FORCED)
    networks = [text for each in settings.getlist(name) if (text := str(each).strip())]
    for network in networks:
        try:
            ip_network(network, strict=False)
        except ValueError:
            raise UsageError(f"{name}: {network!r} is no network, such as 10.0.0.0/8") from None
    settings.set(name, networks, FORCED)


def _apply_recording(settings: BaseSettings) -> None:
    record, replay = settings["LADON_RECORD"], settings["LADON_REPLAY"]
    if record and replay:
        raise UsageError("a crawl cannot record and replay at once")
    if record or replay:
        open_recording(Path(record or replay), writing=bool(record)).close()
        settings.set("HTTPCACHE_ENABLED", False, FORCED)  # it would answer first
    if not replay:
        return
    # No request goes out, so there is nobody to be polite to and nothing to try again.
    offline = {"ROBOTSTXT_OBEY": False, "RETRY_TIMES": 0, "LADON_OUTAGE_PATIENCE": 0}
    settings.setdict(offline, FORCED)


def json_setting(settings: BaseSettings, name: str) -> dict[str, Any]:
    return json_object(settings.get(name) or {}, name)
