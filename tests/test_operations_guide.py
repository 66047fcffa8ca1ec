"""The manual's extensions for Prometheus and for WARC."""

import gzip
import json
import threading
from pathlib import Path
from urllib.request import urlopen

from manual import example
from ports import free_port
from prometheus_client.parser import text_string_to_metric_families
from running import finish, run, start, tree_flags, until
from sites import redirect, reply
from trees import plant
from warcio import ArchiveIterator

GUIDE = "guides/operations.md"
ARCHIVING = ["-s", 'EXTENSIONS={"archive.Archive": 0}', "-s", "WARC_FILE=site.warc.gz"]
DOWNLOADS = """
from trees import Tree

class Downloads(Tree):
    def __init__(self, url, levels):
        super().__init__(url, levels)
        self.sink = self

    def consume(self, ref, client):
        return {"bytes": len(client.download(ref.url).value.content)}
"""


def metrics_at(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_the_metrics_are_those_of_the_running_crawl(site):
    Path("metrics.py").write_text(example(GUIDE, "class Metrics"))
    plant(site, 1, 4)
    seen, port = threading.Event(), free_port()
    site.routes["/0/1"] = reply(status=410)
    site.routes["/0/3"] = lambda call: seen.wait(60)
    flags = ["-s", 'EXTENSIONS={"metrics.Metrics": 0}', "-s", f"METRICS_PORT={port}"]
    process = start("ladon", "run", *tree_flags(site), *flags)
    try:
        until(lambda: site.to("/0/3"))
        until(lambda: metrics_at(port)["ladon_leaves", "pending"] == 1)
        metrics = metrics_at(port)
    finally:
        process.kill()
        seen.set()
        finish(process)
    assert (metrics["ladon_leaves", "saved"], metrics["ladon_leaves", "failed"]) == (2, 1)
    assert metrics["ladon_responses_total", "410"] == 1


def archived(*flags):
    """The status and decoded body of each URL."""
    Path("archive.py").write_text(example(GUIDE, "class Archive"))
    result = run("ladon", "run", *flags, *ARCHIVING)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    with open("site.warc.gz", "rb") as file:
        return {
            record.rec_headers["WARC-Target-URI"]: (
                record.http_headers.get_statuscode(),
                record.content_stream().read(),
            )
            for record in ArchiveIterator(file, check_digests="raise")
        }


def test_the_archive_has_redirects_compressed_pages_and_downloads(site):
    Path("downloads.py").write_text(DOWNLOADS)
    plant(site, 1, 2)
    site.routes["/0/0"] = redirect("/moved")
    site.routes["/moved"] = reply(b"here")
    site.routes["/0/1"] = reply(gzip.compress(b"tea" * 100), headers={"Content-Encoding": "gzip"})
    records = archived(*tree_flags(site, plugin="downloads.py:Downloads"))
    assert json.loads(records[site / "0"][1])["children"] == ["/0/0", "/0/1"]
    assert records[site / "0/0"][0] == "302"
    assert records[site / "moved"] == ("200", b"here")
    assert records[site / "0/1"] == ("200", b"tea" * 100)


def test_the_archive_has_no_secret(site):
    plant(site, 1, 2)
    site.routes["/0/0"] = redirect("/0/1?key=hush-param", **{"Set-Cookie": "id=hush-cookie"})
    client = {"default_params": {"key": "hush-param"}, "default_headers": {"X-Key": "hush-header"}}
    arguments = {"url": site.url.replace("//", "//me:hush-password@"), "levels": 1}
    flags = ["--plugin", "trees:Tree", "--plugin-args", json.dumps(arguments)]
    records = archived(*flags, "-s", f"LADON_CLIENT={json.dumps(client)}")
    assert len(records) >= 4 and "hush-param" in site.to("/0/0")[0].target
    assert b"hush" not in gzip.decompress(Path("site.warc.gz").read_bytes())
    assert Path("site.warc.gz").stat().st_mode & 0o077 == 0
