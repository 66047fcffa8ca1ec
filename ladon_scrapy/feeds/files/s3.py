"""Feeds on Amazon S3, and on servers that speak its protocol."""

import secrets
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from scrapy.extensions import feedexport

from ladon.base.extras import require_extra
from ladon_scrapy.feeds.files.feed import ChangedMeanwhile
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.files.remote import SCRAPY_OPTIONS, RemoteFeed
from ladon_scrapy.feeds.positions import Positions

PART_BYTES = 32 * 1024**2
_MAX_PARTS = 10_000
_WRITE_ID = "ladon-write"
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3FeedStorage(RemoteFeed):
    @cached_property
    def _scrapys(self) -> feedexport.S3FeedStorage:
        require_extra("s3")
        return feedexport.S3FeedStorage.from_crawler(
            self._crawler, self._uri, feed_options=SCRAPY_OPTIONS
        )

    @property
    def _client(self) -> Any:
        return self._scrapys.s3_client

    @property
    def _object(self) -> dict[str, str]:
        return {"Bucket": self._scrapys.bucketname, "Key": self._scrapys.keyname}

    @property
    def _acl(self) -> dict[str, str]:
        return {"ACL": self._scrapys.acl} if self._scrapys.acl else {}

    def _check_writable(self) -> None:
        """Beginning an upload takes the same right as finishing one, and changes no object."""
        self._abort(self._client.create_multipart_upload(**self._object, **self._acl)["UploadId"])

    def _abort(self, upload_id: str) -> None:
        with suppress(Exception):  # it takes a right of its own, which a feed can do without
            self._client.abort_multipart_upload(**self._object, UploadId=upload_id)

    def _head(self) -> dict[str, Any] | None:
        try:
            head: dict[str, Any] = self._client.head_object(**self._object)
        except self._client.exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status == 404:
                return None
            if status == 403:
                raise PermissionError(
                    "to add to it takes the rights s3:GetObject and s3:ListBucket"
                ) from None
            raise
        return head

    def _fetch_stamp(self) -> Stamp | None:
        head = self._head()
        return Stamp(head["ContentLength"], head["ETag"]) if head else None

    def _download(self, stamp: Stamp, out: IO[bytes]) -> None:
        try:
            answer = self._client.get_object(**self._object, IfMatch=stamp.version)
        except self._client.exceptions.ClientError as error:
            if self._has_changed(error, stamp):
                raise ChangedMeanwhile from None
            raise
        with answer["Body"] as body:
            shutil.copyfileobj(body, out)

    def _has_changed(self, error: Any, old: Stamp | None) -> bool:
        """A server that refuses a condition which holds must not be asked for ever."""
        code = error.response["Error"].get("Code")
        return code == "ConditionalRequestConflict" or (code in _CHANGED and self._stamp() != old)

    def _replace(self, draft: Path, old: Stamp | None) -> Stamp:
        condition: dict[str, Any] = {}
        if self._depends_on_old:
            condition = {"IfMatch": old.version} if old else {"IfNoneMatch": "*"}
        write_id = secrets.token_hex(8)
        details = {**self._acl, "Metadata": {_WRITE_ID: write_id}}
        size = draft.stat().st_size
        try:
            with draft.open("rb") as file:
                answer = self._upload(file, size, details, condition)
        except self._client.exceptions.ClientError as error:
            if not self._has_changed(error, old):
                raise
            answer = self._head()
            # The client repeats an upload whose answer was lost, and then meets its own object.
            if answer is None or answer["Metadata"].get(_WRITE_ID) != write_id:
                raise ChangedMeanwhile from None
        return Stamp(size, answer["ETag"])

    def _upload(
        self, file: IO[bytes], size: int, details: dict[str, Any], condition: dict[str, Any]
    ) -> Any:
        """boto3's own upload in parts takes no condition."""
        client, target = self._client, self._object
        if size <= PART_BYTES:
            return client.put_object(**target, **details, **condition, Body=file)
        part_bytes = max(PART_BYTES, size // _MAX_PARTS + 1)
        checksum = {}
        if client.meta.config.request_checksum_calculation == "when_supported":
            checksum["ChecksumAlgorithm"] = "CRC32"
        upload_id = client.create_multipart_upload(**target, **details, **checksum)["UploadId"]
        try:
            parts = []
            for number, data in enumerate(iter(lambda: file.read(part_bytes), b""), 1):
                part = {"PartNumber": number}
                answer = client.upload_part(
                    **target, **part, **checksum, UploadId=upload_id, Body=data
                )
                parts.append(
                    part | {k: answer[k] for k in ("ETag", "ChecksumCRC32") if k in answer}
                )
            return client.complete_multipart_upload(
                **target, **condition, UploadId=upload_id, MultipartUpload={"Parts": parts}
            )
        except BaseException:
            self._abort(upload_id)
            raise

    def _seq_without_mark(self, positions: Positions, stamp: Stamp) -> int:
        if "feed-migrated" in positions.job.feed_notes() and not positions.here():
            raise ValueError(
                "it may hold the job's records already, since the version of Ladon that began "
                "the job replaced an S3 object even with -o"
            )
        return 0

    def remove(self) -> None:
        self._client.delete_object(**self._object)
