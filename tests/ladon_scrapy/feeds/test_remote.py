"""A file on S3, GCS or FTP gets the promises of a local one."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import remotes
import trustme
from feeding import FORMATS, export, read_any
from loading import OVERWRITE, NoListing, letters, letters_in, refusal, update, updated
from running import crawl
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from trees import Listed

from ladon_scrapy.cli import main
from ladon_scrapy.feeds.export import export_rows
from ladon_scrapy.feeds.files import ftp as ftp_storage
from ladon_scrapy.feeds.files import s3 as s3_storage
from ladon_scrapy.feeds.files.feed import FileFeed
from ladon_scrapy.feeds.targets import feeds_from_flags
from ladon_scrapy.spider.spider import LadonSpider

NAMES = [f"out.{kind}" for kind in (*FORMATS, "csv.gz")]
APPEND = {"mode": "append"}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def s3_endpoint():
    with remotes.s3_server() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def gcs_endpoint():
    with remotes.gcs_server() as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    return remotes.S3(s3_endpoint, monkeypatch)


@pytest.fixture
def gcs(gcs_endpoint, monkeypatch):
    return remotes.Gcs(gcs_endpoint, monkeypatch)


@pytest.fixture
def ftp():
    server = remotes.Ftp("server")
    yield server
    server.stop()


@pytest.fixture(params=["ftp", pytest.param("s3", marks=slow), pytest.param("gcs", marks=slow)])
def remote(request):
    return request.getfixturevalue(request.param)


def held(remote, name):
    return letters_in(remote.local_copy(name))


def test_adding_keeps_each_format_valid(remote):
    for letter in "ab":
        result = export([{"a": letter}], *map(remote.url, NAMES), **APPEND)
        assert result.reason == "finished", result.summary.message
    assert {name: held(remote, name) for name in remote.names()} == dict.fromkeys(NAMES, "ab")


def test_a_job_gives_each_file_each_record_once(remote):
    feeds = {remote.url("added.csv"): APPEND, remote.url("whole.json"): OVERWRITE}
    updated(letters("ab"), feeds)
    export([{"a": "x"}], remote.url("added.csv"), **APPEND)
    for site in ("abc", "aBc", "aBc"):
        updated(letters(site), feeds)
    assert (held(remote, "added.csv"), held(remote, "whole.json")) == ("aBbcx", "aBc")


@pytest.mark.parametrize("job", [None, "job"])
def test_a_run_that_fails_before_its_first_record_leaves_the_file(remote, job):
    remote.write("out.csv", b"a\nold\n")
    result = crawl(NoListing(""), {"FEEDS": {remote.url("out.csv"): OVERWRITE}, "JOBDIR": job})
    assert result.reason != "finished" and remote.contents() == {"out.csv": b"a\nold\n"}


def test_a_refused_run_leaves_the_file_and_keeps_its_records_beside_it(remote):
    remote.write("out.csv", b"a\nold\n")
    feeds = {remote.url("out.csv"): OVERWRITE}
    result = crawl(Listed("a"), {"FEEDS": feeds}, min_records="2")
    assert remote.contents() == {"out.csv": b"a\nold\n", "out.refused.csv": b"value\r\na\r\n"}
    summary = "\n".join(result.summary.lines())
    assert "/data/out.refused.csv" in summary and "s3cret" not in summary


@pytest.mark.parametrize(
    ("mode", "cause"), [("append", "not a complete JSON array"), ("create", "it exists")]
)
def test_a_file_that_cannot_be_kept_is_refused_before_any_request(remote, mode, cause):
    remote.write("out.json", b"[1, 2")
    message = refusal({remote.url("out.json"): {"mode": mode}})
    assert cause in message and "/data/out.json" in message and "s3cret" not in message
    assert remote.contents() == {"out.json": b"[1, 2"}


def test_export_changes_and_report_write_there(remote):
    updated(letters("ab"), {})
    updated(letters("aB"), {})
    commands = {"export": "records.csv.gz", "changes": "changes.jsonl", "report": "report.html"}
    for command, name in commands.items():
        assert main([command, "job", "-O", remote.url(name)]) == 0
    assert held(remote, "records.csv.gz") == "aB" and b"<html" in remote.read("report.html")
    assert json.loads(remote.read("changes.jsonl"))["record"] == {"a": "B"}
    assert set(os.listdir()) <= {"job", "server", "downloads"}


def test_numbered_batches_that_a_job_no_longer_fills_are_removed(remote):
    feeds = {remote.url("%(batch_id)d.jsonl"): OVERWRITE | {"batch_item_count": 2}}
    updated(letters("abcde"), feeds)
    updated(letters("ab"), feeds)
    assert remote.names() == ["1.jsonl"] and held(remote, "1.jsonl") == "ab"


@pytest.mark.parametrize("remote", ["ftp", pytest.param("s3", marks=slow)], indirect=True)
@pytest.mark.parametrize("exists", [False, True])
def test_what_another_run_adds_during_an_upload_is_not_lost(remote, exists, monkeypatch):
    """The GCS emulator ignores the conditions of an upload."""
    if exists:
        remote.write("out.csv", b"a\na\n")
    assemble, others = FileFeed._assembled, [b"a\na\nb\n"]

    def after_another_run(feed, draft, old):
        if others:
            remote.write("out.csv", others.pop())
        return assemble(feed, draft, old)

    monkeypatch.setattr(FileFeed, "_assembled", after_another_run)
    export([{"a": "c"}], remote.url("out.csv"), **APPEND)
    assert remote.names() == ["out.csv"] and held(remote, "out.csv") == "abc"


@slow
@pytest.mark.parametrize("remote", ["s3", "gcs"], indirect=True)
def test_a_missing_bucket_is_refused_before_any_request(remote):
    url = remote.url("out.csv").replace("://", "://missing-")
    message = refusal({url: OVERWRITE})
    assert url in message and "does not exist" in message


@slow
def test_small_o_adds_on_s3_and_a_projects_feed_with_no_mode_overwrites(s3):
    for letter in "ab":
        project = Settings({"FEEDS": {s3.url("project.csv"): {}}})
        feeds = feeds_from_flags(project, [s3.url("flag.csv")], None)
        settings = Settings({"FEEDS": feeds}, "cmdline")
        usual = {"TWISTED_REACTOR_ENABLED": False, "LOG_VERSIONS": []}
        settings.setdict(usual)
        crawler = Crawler(LadonSpider, settings)
        asyncio.run(crawler.crawl_async(plugin=Listed([letter], lambda ref, _: {"a": ref})))
    assert (held(s3, "flag.csv"), held(s3, "project.csv")) == ("ab", "b")


@slow
def test_a_large_file_goes_to_s3_in_parts(s3, monkeypatch):
    monkeypatch.setattr(s3_storage, "PART_BYTES", 5 * 1024**2)  # the least that S3 takes
    records = [{"a": letter * 3_000_000} for letter in "ab"]
    export(records, s3.url("out.jsonl"), **APPEND)
    etag = s3.client.head_object(Bucket=s3.bucket, Key="data/out.jsonl")["ETag"]
    assert etag.endswith('-2"') and read_any(s3.local_copy("out.jsonl")) == records
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=s3.bucket)


@slow
def test_an_s3_upload_that_the_client_repeats_adds_its_records_once(s3, monkeypatch):
    upload = s3_storage.S3FeedStorage._upload

    def twice(feed, file, *args):
        with open(file.name, "rb") as first:
            upload(feed, first, *args)
        return upload(feed, file, *args)

    monkeypatch.setattr(s3_storage.S3FeedStorage, "_upload", twice)
    assert export([{"a": "a"}], s3.url("out.csv"), **APPEND).reason == "finished"
    assert held(s3, "out.csv") == "a"


@slow
@pytest.mark.parametrize(
    ("action", "mode", "cause"),
    [
        ("s3:GetObject", "overwrite", "AccessDenied"),
        ("s3:PutObject", "append", "s3:GetObject"),
        ("s3:PutObject", "overwrite", None),
    ],
)
def test_s3_needs_the_right_to_write_and_to_add_also_that_to_read(s3, action, mode, cause):
    import boto3
    from moto.core import enable_iam_authentication

    iam = boto3.Session().client("iam", endpoint_url=s3.endpoint)
    user = {"UserName": s3.bucket}
    iam.create_user(**user)
    statement = {"Effect": "Allow", "Action": action, "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.put_user_policy(**user, PolicyName="few", PolicyDocument=policy)
    key = iam.create_access_key(**user)["AccessKey"]
    login = {"AWS_ACCESS_KEY_ID": key["AccessKeyId"]}
    login["AWS_SECRET_ACCESS_KEY"] = key["SecretAccessKey"]
    s3.write("out.csv", b"a\na\n")
    with enable_iam_authentication():
        if cause:
            assert cause in refusal({s3.url("out.csv"): {"mode": mode}}, **login)
        else:
            export([{"a": "b"}], s3.url("out.csv"), settings=login, mode=mode)
    assert held(s3, "out.csv") == ("a" if cause else "b")


@pytest.mark.parametrize(
    ("rights", "cause"),
    [(None, "log in"), ("elr", "upload"), ("elrdmw", "rename"), ("elrdfw", "make and remove")],
)
def test_a_missing_ftp_right_is_refused_before_any_request(ftp, rights, cause):
    if rights:
        ftp.add_user("few", rights)
    message = refusal({ftp.url("out.csv", "few"): {}})
    assert cause in message and "s3cret" not in message and ftp.names() == []


def fill_disk(ftp, monkeypatch):
    """Empty files can still be made."""
    from pyftpdlib.handlers import DTPHandler

    class Full(DTPHandler):
        def enable_receiving(self, *args):
            self.file_obj = open("/dev/full", "wb", buffering=0)  # noqa: SIM115
            super().enable_receiving(*args)

    monkeypatch.setattr(ftp.handler, "dtp_handler", Full)


def test_a_failed_upload_leaves_the_file_and_keeps_the_records_here(ftp, monkeypatch):
    ftp.write("out.csv", b"a\nold\n")
    fill_disk(ftp, monkeypatch)
    message = export([{"a": "a"}], ftp.url("out.csv"), **OVERWRITE).summary.message
    assert "transfer aborted" in message and message.endswith("out.refused.csv")
    assert ftp.contents() == {"out.csv": b"a\nold\n"} and letters_in("out.refused.csv") == "a"


def test_the_day_after_a_failed_upload_a_job_adds_what_is_missing(ftp, monkeypatch):
    feeds = {ftp.url("out.csv"): {}, "local.csv": {}}
    updated(letters("a"), feeds)
    with monkeypatch.context() as patch:
        fill_disk(ftp, patch)
        assert update(letters("ab"), feeds).reason == "fatal"
    updated(letters("abc"), feeds)
    assert held(ftp, "out.csv") == letters_in("local.csv") == "abc"


def test_runs_that_add_to_one_ftp_file_at_once_lose_nothing(ftp):
    def add(letter):
        feed = ftp_storage.FTPFeedStorage(Crawler(Spider), ftp.url("out.jsonl"), options)
        feed.prepare(None)
        file = feed.open(None)
        file.write(b'{"a": "%b"}\n' % letter.encode())
        feed.store(file)
        feed.release()

    options = {"format": "jsonl"}
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(add, "abcde"))
    assert ftp.names() == ["out.jsonl"] and held(ftp, "out.jsonl") == "abcde"


def test_the_lock_and_the_draft_of_a_killed_run_are_removed_from_ftp(ftp, monkeypatch):
    monkeypatch.setattr(ftp_storage, "DEAD_LOCK_SECONDS", 0.01)
    (ftp.folder / "out.csv.lock").mkdir()
    ftp.write("out.csv.1700000000-0123abcd.draft", b"half")
    export([{"a": "a"}], ftp.url("out.csv"))
    assert ftp.names() == ["out.csv"]


def test_an_ftp_server_that_renames_to_no_taken_name(ftp):
    def rename(self, source, target):
        os.link(source, target)
        os.unlink(source)

    ftp.handler.abstracted_fs.rename = rename
    for letter in "ab":
        export([{"a": letter}], ftp.url("out.csv"))
    assert ftp.names() == ["out.csv"] and held(ftp, "out.csv") == "ab"


@pytest.fixture
def ftps():
    """Its certificate's authority is in ca.pem."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    authority.cert_pem.write_to_path("ca.pem")
    server = remotes.Ftp("server", "server.pem")
    yield server
    server.stop()


@slow
def test_ftps_is_added_to_only_with_a_trusted_certificate(ftps, monkeypatch):
    assert "certificate" in refusal({ftps.url("out.csv"): {}})
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    for letter in "ab":
        export([{"a": letter}], ftps.url("out.csv"))
    assert held(ftps, "out.csv") == "ab"


def close_without_ending_tls(server):
    class Abrupt(server.handler.dtp_handler):
        def close(self):
            if not self.receive:
                self._ssl_established = False
            super().close()

    server.handler.dtp_handler = Abrupt


@slow
def test_an_ftps_server_may_close_what_it_sends_without_ending_tls(ftps, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    close_without_ending_tls(ftps)
    for letter in "ab":
        assert export([{"a": letter}], ftps.url("out.csv")).reason == "finished"
    assert held(ftps, "out.csv") == "ab"


@slow
def test_an_ftps_download_that_was_cut_short_changes_nothing(ftps, monkeypatch):
    def send_a_part(handler, path):
        handler.push_dtp_data(b"a\r\n", cmd="RETR")

    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    close_without_ending_tls(ftps)
    ftps.handler.ftp_RETR = send_a_part
    ftps.write("out.csv", b"a\r\nx\r\n")
    assert "sent 3 of its 6 bytes" in refusal({ftps.url("out.csv"): {}})
    assert held(ftps, "out.csv") == "x"


def test_missing_ftp_folders_are_made(ftp):
    export([{"a": "a"}], ftp.url("x/y/out.csv"))
    assert letters_in(ftp.folder / "x/y/out.csv") == "a"


class Other:
    """A project's own storage."""

    supported_modes = frozenset({"append", "overwrite"})

    def __init__(self, uri, *, feed_options):
        self._name, self._mode = uri.rpartition("/")[2], feed_options["mode"]

    def open(self, spider):
        return open(self._name, "ab" if self._mode == "append" else "wb")

    def store(self, file):
        file.close()


class OnlyOverwrites(Other):
    supported_modes = frozenset({"overwrite"})


@pytest.mark.parametrize(
    ("storage", "name", "cause"),
    [(Other, "out.json", "keep it valid"), (OnlyOverwrites, "out.jsonl", "'append'")],
)
def test_what_another_storage_cannot_add_to_is_refused(storage, name, cause):
    message = refusal({f"other://host/{name}": APPEND}, FEED_STORAGES={"other": storage})
    assert cause in message and name in message


def test_a_failed_run_leaves_another_storages_file():
    Path("out.csv").write_text("old")
    feeds = {"other://host/out.csv": OVERWRITE}
    crawl(NoListing(""), {"FEEDS": feeds, "FEED_STORAGES": {"other": Other}}, min_records="0")
    assert Path("out.csv").read_text() == "old"


def test_export_uses_a_projects_storage():
    settings = Settings({"FEED_STORAGES": {"other": Other}})
    export_rows([{"a": "a"}], "other://host/out.csv.gz", settings=settings)
    assert letters_in("out.csv.gz") == "a"


def test_a_scheme_without_a_storage_is_refused():
    assert "no storage has the scheme sftp" in refusal({"sftp://127.0.0.1/out.csv": {}})
