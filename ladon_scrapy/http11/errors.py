"""The errors that the handler raises besides Scrapy's own."""

from scrapy.exceptions import DownloadFailedError, IgnoreRequest

from ladon.networking.errors import HttpClientError


class StaleConnectionError(DownloadFailedError):
    """A reused connection ended before any byte of a response, as when it had just timed out."""


class OutOfFilesError(DownloadFailedError):
    """The process has no descriptor left for another socket."""


class Refused(IgnoreRequest):
    """A request that we chose not to send or follow. Other middlewares know ``IgnoreRequest``."""

    def __init__(self, error: HttpClientError | str) -> None:
        super().__init__(str(error))
        self.error = HttpClientError(error) if isinstance(error, str) else error


def too_large(limit: int, on_disk: bool) -> Refused:
    advice = "LADON_DOWNLOAD_MAXSIZE" if on_disk else "DOWNLOAD_MAXSIZE; download() goes to disk"
    return Refused(f"the body is larger than the limit of {limit:,} bytes ({advice})")
