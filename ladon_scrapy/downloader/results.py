"""A response or an exception of Scrapy's as the error that an adapter gets."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

from scrapy import exceptions
from scrapy.http import Response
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
    return HttpClientError(f"{type(error).__name__}: {text} ({url})")


def retried_statuses(settings: BaseSettings) -> frozenset[int]:
    return frozenset(map(int, settings.getlist("RETRY_HTTP_CODES")))


def retry_after(response: Response) -> float | None:
    """The seconds that ``Retry-After`` asks for, unless it is absent or means nothing."""
    text = (response.headers.get(b"Retry-After") or b"").decode("latin-1").strip()
    try:
        seconds = float(text)
    except ValueError:
        try:
            moment = parsedate_to_datetime(text)
        except (ValueError, OverflowError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return None if math.isnan(seconds) or seconds < 0 else seconds
