"""Requests that are refused for a reason that no retry would change."""

from scrapy.exceptions import IgnoreRequest

from ladon.networking.errors import HttpClientError


class Refused(IgnoreRequest):
    """A request that we chose not to send or follow. Other middlewares know ``IgnoreRequest``."""

    def __init__(self, error: HttpClientError | str) -> None:
        super().__init__(str(error))
        self.error = HttpClientError(error) if isinstance(error, str) else error


def too_large(limit: int, on_disk: bool) -> Refused:
    advice = "LADON_DOWNLOAD_MAXSIZE" if on_disk else "DOWNLOAD_MAXSIZE; download() goes to disk"
    return Refused(f"the body is larger than the limit of {limit:,} bytes ({advice})")
