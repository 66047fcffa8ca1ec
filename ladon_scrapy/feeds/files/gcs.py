"""Feeds on Google Cloud Storage."""

import secrets
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from scrapy.extensions import feedexport

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.files.feed import ChangedMeanwhile
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.files.remote import SCRAPY_OPTIONS, RemoteFeed

_WRITE_ID = "ladon-write"


class GCSFeedStorage(RemoteFeed):
    @cached_property
    def _scrapys(self) -> feedexport.GCSFeedStorage:
        return feedexport.GCSFeedStorage.from_crawler(
            self._crawler, self._uri, feed_options=SCRAPY_OPTIONS
        )

    @cached_property
    def _bucket(self) -> Any:
        client = require_extra("gcs").Client(project=self._scrapys.project_id)
        return client.bucket(self._scrapys.bucket_name)

    @property
    def _errors(self) -> Any:
        require_extra("gcs")
        return import_module("google.api_core.exceptions")

    @property
    def _timeout(self) -> dict[str, float]:
        return {"timeout": self._scrapys.timeout} if self._scrapys.timeout else {}

    def _blob(self) -> Any:
        return self._bucket.blob(self._scrapys.blob_name)

    def _check_writable(self) -> None:
        """An upload that is begun and never finished changes no object, and expires."""
        blob = self._blob()
        try:
            blob.create_resumable_upload_session(predefined_acl=self._scrapys.acl, **self._timeout)
        except self._errors.NotFound:
            raise FileNotFoundError(f"the bucket {self._bucket.name} does not exist") from None

    def _fetch(self) -> Any:
        try:
            return self._bucket.get_blob(self._scrapys.blob_name, **self._timeout)
        except self._errors.Forbidden:
            raise PermissionError("to add to it takes the right storage.objects.get") from None

    def _fetch_stamp(self) -> Stamp | None:
        blob = self._fetch()
        return Stamp(blob.size, blob.generation) if blob else None

    def _download(self, stamp: Stamp, out: IO[bytes]) -> None:
        try:
            self._blob().download_to_file(out, if_generation_match=stamp.version, **self._timeout)
        except self._errors.NotFound, self._errors.PreconditionFailed:
            if self._stamp() == stamp:
                raise
            raise ChangedMeanwhile from None

    def _replace(self, draft: Path, old: Stamp | None) -> Stamp:
        generation = None
        if self._depends_on_old:
            generation = old.version if old else 0
        write_id = secrets.token_hex(8)
        blob = self._blob()
        blob.metadata = {_WRITE_ID: write_id}
        try:
            with draft.open("rb") as file:
                blob.upload_from_file(
                    file,
                    size=draft.stat().st_size,
                    predefined_acl=self._scrapys.acl,
                    if_generation_match=generation,
                    **self._timeout,
                )
        except self._errors.PreconditionFailed:
            if self._stamp() == old:
                raise
            blob = self._fetch()
            # The client repeats an upload whose answer was lost, and then meets its own object.
            if blob is None or (blob.metadata or {}).get(_WRITE_ID) != write_id:
                raise ChangedMeanwhile from None
        return Stamp(blob.size, blob.generation)

    def remove(self) -> None:
        self._blob().delete(**self._timeout)
