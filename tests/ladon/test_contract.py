"""The public names, their types, and the small parts that adapters import."""

import importlib
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from running import REPO, run
from trees import AsyncTree, Tree

import ladon

NAMES = {
    "plugins.models": "Ref Expansion",
    "plugins.protocol": "Source Expander Sink CrawlPlugin",
    "plugins.async_protocol": "AsyncSource AsyncExpander AsyncSink AsyncCrawlPlugin",
    "plugins.errors": "PluginError ExpansionNotReadyError PartialExpansionError "
    "ChildListUnavailableError LeafUnavailableError AssetDownloadError",
    "plugins.resolution": "Verdict FetchPredicate MultiSourceSink AsyncMultiSourceSink",
    "plugins.combinators": "AllOf AnyOf Not",
    "runner": "run_crawl run_plugin plan_crawl_sync execute_plan_sync "
    "RunConfig RunResult PluginRunResult CrawlPlan",
    "async_runner": "async_run_crawl async_run_plugin plan_crawl execute_plan",
    "networking": "make_http_client make_async_http_client",
    "networking.protocols": "SyncHttpClientProtocol AsyncHttpClientProtocol",
    "networking.client": "HttpClient",
    "networking.async_client": "AsyncHttpClient",
    "networking.types": "Result Ok Err",
    "networking.errors": "HttpClientError CircuitOpenError RobotsBlockedError RequestTimeoutError "
    "TransientNetworkError RateLimitedError",
    "networking.circuit_breaker": "CircuitState",
    "networking.proxy_pool": "ProxyPool RoundRobinProxyPool validate_proxy",
    "networking.config": "HttpClientConfig",
    "persistence": "Repository RunAudit NullRepository RunRecord",
    "storage": "Storage LocalFileStorage StorageError "
    "StorageKeyNotFoundError StorageReadError StorageWriteError",
    "observability": "DecisionEvent DecisionTracker NullDecisionTracker",
    "contrib.sqlite_tracker": "SqliteDecisionTracker",
    "mcp": "LadonMCPAdapter",
}


def test_each_name_is_in_its_module_its_package_and_ladon():
    for path, names in NAMES.items():
        homes = {f"ladon.{path}", "ladon"}
        if path.startswith(("plugins", "networking")):
            homes.add(f"ladon.{path.split('.')[0]}")
        for name in names.split():
            assert name in ladon.__all__
            assert len({id(getattr(importlib.import_module(home), name)) for home in homes}) == 1


def test_models_and_protocols():
    ref = ladon.Ref[dict]("http://a/", {"k": []})
    assert (str(ref), len({ref, ladon.Ref("http://a/", {"k": []}), ladon.Ref("http://a/")})) == (
        "http://a/",
        2,
    )
    assert isinstance(Tree(""), ladon.CrawlPlugin) and isinstance(
        AsyncTree(""), ladon.AsyncCrawlPlugin
    )
    assert not isinstance(Tree(""), ladon.Sink)
    assert (ladon.Ok(b"").ok, ladon.Err(ValueError(), {"a": 1}).ok, ladon.Ok(1).meta) == (
        True,
        False,
        {},
    )


TYPED = """
from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_type

from ladon import *


@dataclass(frozen=True)
class Lot:
    price: float


class Sales:
    def discover(self, client: SyncHttpClientProtocol) -> Sequence[Ref]:
        return [Ref("http://a/")]

    def expand(self, ref: Ref, client: SyncHttpClientProtocol) -> Expansion[str, int]:
        return Expansion("sale", [Ref(ref.url, 5)])

    def consume(self, ref: Ref[int], client: SyncHttpClientProtocol) -> Lot:
        return Lot(ref.raw + len(client.get(ref.url, timeout=1).value or b""))


class AsyncSales:
    async def discover(self, client: AsyncHttpClientProtocol) -> list[str]:
        return ["a"]

    async def expand(self, ref: str, client: AsyncHttpClientProtocol) -> Expansion:
        return Expansion(None, [Lot(1), Lot(2)])

    async def consume(self, ref: Lot, client: AsyncHttpClientProtocol) -> Lot:
        return ref


class Auction:
    name = "auction"

    def __init__(self) -> None:
        self.source, self.expanders, self.sink = Sales(), [Sales()], Sales()


class AsyncAuction:
    name, source, expanders, sink = "auction", AsyncSales(), (AsyncSales(),), AsyncSales()


def on_leaf(record: Lot, parent: object) -> None: ...
def on_planned_leaf(record: Lot, ref: Ref[int]) -> None: ...
def for_another_record(record: str, parent: object) -> None: ...


expander: Expander[Ref, str, int] = Sales()
plugin: CrawlPlugin[Ref, Ref[int], Lot] = Auction()
client, config = HttpClient(HttpClientConfig(retry_on_status={500})), RunConfig()
plan = plan_crawl_sync(Ref("http://a/"), plugin, client)
assert_type(plan.limited_to(1), CrawlPlan[Ref[int]])
bare: CrawlPlan = plan
execute_plan_sync(plan, Auction(), client, config, on_planned_leaf)
run_plugin(Auction(), client, config, on_leaf)
run = async_run_plugin(AsyncAuction(), AsyncHttpClient(), config, on_leaf)
run_plugin(Auction(), client, config, on_leaf=on_planned_leaf)  # wrong
run_crawl(Ref("http://a/"), plugin, client, config, on_leaf=on_planned_leaf)  # wrong
run_plugin(Auction(), client, config, for_another_record)  # wrong
run_plugin(AsyncAuction(), client, config)  # wrong
"""


def test_a_precisely_typed_adapter_needs_no_cast_and_a_wrong_callback_is_an_error():
    Path("typed.py").write_text(TYPED)
    options = [
        "--strict",
        "--follow-imports=silent",
        f"--cache-dir={REPO / '.mypy_cache'}",
        "--config-file=",
    ]
    result = run(
        sys.executable, "-m", "mypy", *options, "typed.py", env=os.environ | {"MYPYPATH": str(REPO)}
    )
    wrong = {n for n, line in enumerate(TYPED.split("\n"), 1) if line.endswith("# wrong")}
    assert {int(n) for n in re.findall(r"typed.py:(\d+): error", result.stdout)} == wrong, (
        result.stdout
    )


def test_local_storage(tmp_path):
    storage = ladon.LocalFileStorage("files")
    assert isinstance(storage, ladon.Storage)
    storage.write("a/b.bin", b"one")
    storage.write("a/b.bin", b"two")
    assert (storage.read("a/b.bin"), storage.exists("a"), os.listdir("files/a")) == (
        b"two",
        False,
        ["b.bin"],
    )
    with pytest.raises(ladon.StorageWriteError):
        storage.write("a/b.bin/c", b"")
    with pytest.raises(ladon.StorageWriteError):
        storage.write("a", b"")
    storage.delete("a/b.bin")
    storage.delete("a/b.bin")
    with pytest.raises(ladon.StorageKeyNotFoundError):
        storage.read("a/b.bin")
    os.symlink(tmp_path, "files/out")
    for key in ("", "../x", "/etc/x", "a/../../x", "..\\x", "out/x"):
        with pytest.raises(ValueError, match="below the root"):
            storage.write(key, b"")


def test_null_repository_warns_unless_silent(caplog):
    silent = ladon.NullRepository(silent=True)
    silent.record_run(ladon.RunRecord("1", "p", "top", datetime.now(UTC), "running"))
    assert isinstance(silent, ladon.Repository) and isinstance(silent, ladon.RunAudit)
    assert (silent.get_last_run("p"), caplog.text) == (None, "")
    ladon.NullRepository()
    assert "discards every record" in caplog.text


def test_mcp_adapter():
    class Adapter(ladon.LadonMCPAdapter):
        adapter_name = "mine"

        def mcp_tools(self):
            return [len]

    assert (Adapter("a.db").db_path, Adapter("a.db").mcp_resources()) == ("a.db", [])
    with pytest.raises(TypeError, match="abstract"):
        ladon.LadonMCPAdapter("a.db")
