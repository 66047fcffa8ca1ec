"""A response or an exception of Scrapy's as the error that an adapter gets."""

from scrapy import exceptions
from scrapy.settings import BaseSettings

from ladon.base.text import redact
from ladon.networking.errors import (
    HttpClientError,
    RequestFilteredError,
    RequestTimeoutError,
    TransientNetworkError,
)
from ladon_scrapy.http11.errors import Refused

TIMEOUTS = (exceptions.DownloadTimeoutError, TimeoutError)
NETWORK_ERRORS = (
    *TIMEOUTS,
    exceptions.CannotResolveHostError,
    exceptions.DecompressionError,
    exceptions.DownloadConnectionRefusedError,
    exceptions.DownloadFailedError,
    exceptions.ResponseDataLossError,
    ConnectionError,
)
NEVER_SENT = (exceptions.CannotResolveHostError, exceptions.DownloadConnectionRefusedError)


def client_error(error: BaseException, url: str, secret_url: str | None = None) -> HttpClientError:
    if isinstance(error, Refused):
        return error.error
    if isinstance(error, HttpClientError):
        return error
    # Another project's handler may quote the URL that it was given.
    text = redact(str(error).replace(secret_url or url, url)) or type(error).__name__
    if isinstance(error, TIMEOUTS):
        return RequestTimeoutError(f"{text} ({url})")
    if isinstance(error, NETWORK_ERRORS):
        return TransientNetworkError(f"{text} ({url})")
    if isinstance(error, exceptions.IgnoreRequest):
        return RequestFilteredError(f"a middleware dropped the request: {text} ({url})")
    return HttpClientError(f"{text} ({url}; {type(error).__name__})")


def retried_statuses(settings: BaseSettings) -> frozenset[int]:
    return frozenset(map(int, settings.getlist("RETRY_HTTP_CODES")))


def described(error: Exception) -> str:
    """For the log. Another project's handler may quote the URL, with the default params."""
    return redact(str(error)).partition("?")[0] or type(error).__name__
