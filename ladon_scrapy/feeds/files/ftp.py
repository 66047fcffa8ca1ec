"""Feeds on FTP servers. A file is uploaded under another name, and then renamed."""

import ftplib
import io
import posixpath
import re
import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from scrapy.extensions import feedexport

from ladon_scrapy.feeds.files.feed import ChangedMeanwhile
from ladon_scrapy.feeds.files.marks import Stamp
from ladon_scrapy.feeds.files.remote import SCRAPY_OPTIONS, RemoteFeed

DEAD_LOCK_SECONDS = 30.0
"""A lock is held for two or three commands. One that stays this long is a killed run's."""
_DEAD_DRAFT_SECONDS = 24 * 3600
_TIMEOUT_SECONDS = 120.0


class FTPFeedStorage(RemoteFeed):
    @cached_property
    def _scrapys(self) -> feedexport.FTPFeedStorage:
        return feedexport.FTPFeedStorage.from_crawler(
            self._crawler, self._uri, feed_options=SCRAPY_OPTIONS
        )

    @property
    def _file_name(self) -> str:
        return posixpath.basename(self._scrapys.path)

    @contextmanager
    def _connection(self) -> Iterator[ftplib.FTP]:
        """In the file's folder. A server would close one that waited for the whole crawl."""
        server = self._scrapys
        ftp = ftplib.FTP_TLS(context=ssl.create_default_context()) if server.tls else ftplib.FTP()
        with closing(ftp):
            ftp.connect(server.host, server.port, server.timeout or _TIMEOUT_SECONDS)
            with _needs("log in"):
                ftp.login(server.username, server.password)
            if isinstance(ftp, ftplib.FTP_TLS):
                ftp.prot_p()
            ftp.set_pasv(not server.use_active_mode)
            with _needs("enter or make its folder"):
                _enter(ftp, posixpath.dirname(server.path))
            yield ftp

    def _check_writable(self) -> None:
        """Take each step of a store, with an empty draft."""
        with self._connection() as ftp:
            self._remove_dead_drafts(ftp)
            with self._uploaded(ftp, io.BytesIO()) as draft, self._draft_name(ftp) as renamed:
                if _stamp_of(ftp, draft) is None:
                    raise PermissionError("the server does not tell the size of a file")
                with _needs("rename a file"):
                    ftp.rename(draft, renamed)
                with _needs("delete a file"):
                    ftp.delete(renamed)
                if self.mode != "overwrite":
                    with _needs("make and remove a folder, by which writers take turns"):
                        ftp.mkd(draft)
                        ftp.rmd(draft)

    def _remove_dead_drafts(self, ftp: ftplib.FTP) -> None:
        pattern = re.compile(rf"{re.escape(self._file_name)}\.(\d+)-[0-9a-f]{{8}}\.draft")
        with suppress(ftplib.error_perm, ftplib.error_temp, UnicodeDecodeError):
            names: list[str] = []
            with _receiving(ftp):
                ftp.retrlines("NLST", names.append)
            for match in map(pattern.fullmatch, names):
                if match and int(match[1]) < time.time() - _DEAD_DRAFT_SECONDS:
                    ftp.delete(match[0])

    @contextmanager
    def _draft_name(self, ftp: ftplib.FTP) -> Iterator[str]:
        name = f"{self._file_name}.{int(time.time())}-{secrets.token_hex(4)}.draft"
        try:
            yield name
        except BaseException:
            with suppress(*ftplib.all_errors):
                ftp.delete(name)
            raise

    @contextmanager
    def _uploaded(self, ftp: ftplib.FTP, file: IO[bytes]) -> Iterator[str]:
        with self._draft_name(ftp) as name:
            with _needs("upload a file"):
                ftp.storbinary(f"STOR {name}", file, 256 * 1024)
            yield name

    def _fetch_stamp(self) -> Stamp | None:
        with self._connection() as ftp:
            return _stamp_of(ftp, self._file_name)

    def _stamp(self) -> Stamp | None:
        """A refusal here is one of the login or the folder, which no feed can do without."""
        return self._fetch_stamp()

    def _download(self, stamp: Stamp, out: IO[bytes]) -> None:
        with self._connection() as ftp:
            with _needs("download it"), _receiving(ftp):
                ftp.retrbinary(f"RETR {self._file_name}", out.write, 256 * 1024)
            if _stamp_of(ftp, self._file_name) != stamp:
                raise ChangedMeanwhile
        if out.tell() != stamp.size:
            raise OSError(f"the server sent {out.tell()} of its {stamp.size} bytes")

    def _replace(self, draft: Path, old: Stamp | None) -> Stamp:
        with self._connection() as ftp, draft.open("rb") as file, self._uploaded(ftp, file) as name:
            stamp = _stamp_of(ftp, name)
            if stamp is None or stamp.size != file.tell():
                raise OSError("the server did not keep all of the upload")
            with self._turn(ftp) if self._depends_on_old else nullcontext():
                if self._depends_on_old and _stamp_of(ftp, self._file_name) != old:
                    raise ChangedMeanwhile
                self._rename_over(ftp, name)
        return stamp

    @contextmanager
    def _turn(self, ftp: ftplib.FTP) -> Iterator[None]:
        """Making a folder is the one command that fails if another client was first."""
        lock = f"{self._file_name}.lock"
        deadline = time.monotonic() + DEAD_LOCK_SECONDS
        while not _make_folder(ftp, lock):
            if time.monotonic() > deadline:
                with _needs(f"make or remove the folder {lock}"):
                    ftp.rmd(lock)
                deadline = time.monotonic() + DEAD_LOCK_SECONDS
            time.sleep(0.05)
        try:
            yield
        finally:
            with suppress(*ftplib.all_errors):
                ftp.rmd(lock)

    def _rename_over(self, ftp: ftplib.FTP, draft: str) -> None:
        name = self._file_name
        with suppress(ftplib.error_perm):
            ftp.rename(draft, name)
            return
        old = f"{draft}.old"  # servers on Windows do not rename to a name that is taken
        with _needs("replace it"):
            ftp.rename(name, old)
            try:
                ftp.rename(draft, name)
            except ftplib.Error:
                ftp.rename(old, name)
                raise
        with suppress(*ftplib.all_errors):
            ftp.delete(old)

    def remove(self) -> None:
        with self._connection() as ftp:
            ftp.delete(self._file_name)


@contextmanager
def _needs(action: str) -> Iterator[None]:
    try:
        yield
    except ftplib.error_perm as error:
        raise PermissionError(f"the server refuses to let this user {action}: {error}") from None


@contextmanager
def _receiving(ftp: ftplib.FTP) -> Iterator[None]:
    """A server may close the data connection without ending TLS, which ftplib then fails to end.

    What arrived may be cut short, so the caller must know its size or be content with a part.
    """
    try:
        yield
    except ssl.SSLError as error:
        if error.reason != "SHUTDOWN_WHILE_IN_INIT":
            raise
        ftp.voidresp()


def _make_folder(ftp: ftplib.FTP, name: str) -> bool:
    try:
        ftp.mkd(name)
    except ftplib.error_perm:
        return False
    return True


def _enter(ftp: ftplib.FTP, folder: str) -> None:
    try:
        ftp.cwd(folder)
    except ftplib.error_perm:
        parent = posixpath.dirname(folder)
        if parent == folder:
            raise
        _enter(ftp, parent)
        _make_folder(ftp, folder)  # another run may have been first
        ftp.cwd(folder)


def _stamp_of(ftp: ftplib.FTP, name: str) -> Stamp | None:
    ftp.voidcmd("TYPE I")
    try:
        size = ftp.size(name)
    except ftplib.error_perm:
        return None
    try:
        modified = ftp.voidcmd(f"MDTM {name}").split()[-1]
    except ftplib.error_perm:
        modified = ""
    return Stamp(size or 0, modified)
