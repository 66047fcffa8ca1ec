import asyncio

import pytest
import sample
from running import REPO
from trees import AsyncTree, Listed

from ladon import RequestTimeoutError, RunConfig, async_run_plugin, run_plugin
from ladon.testing import (
    AsyncCannedClient,
    Canned,
    CannedClient,
    async_replay_client,
    replay_client,
)

RECORDING = REPO / "tests/samples/recording-1"


def test_canned_responses():
    client = CannedClient(
        {
            "http://a/?x=1&y=2": "é",
            "POST http://a/?x=1&y=2": Canned({"made": True}, 201, {"x-id": "5"}),
            "http://a/slow": RequestTimeoutError("too slow"),
        }
    )
    assert client.get("http://a/?y=2", params={"x": 1}).value == "é".encode()
    assert client.download("http://a/?x=1&y=2").value.content == "é".encode()
    made = client.post("http://a/?x=1&y=2", json=[1])
    assert (made.value, made.meta["status_code"], made.meta["headers"]["X-Id"]) == (
        b'{"made": true}',
        201,
        "5",
    )
    assert isinstance(client.get("http://a/slow").error, RequestTimeoutError)
    assert str(client.head("http://a/b").error) == "no response is canned for HEAD http://a/b"
    assert client.calls[2].json == [1]


def test_a_canned_error_page_is_not_data_either():
    plugin = Listed(["http://a/"], lambda ref, client: client.get(ref).value)
    assert (
        run_plugin(
            plugin, CannedClient({"http://a/": Canned("gone", 404)}), RunConfig()
        ).leaves_failed
        == 1
    )


def test_the_async_canned_client():
    pages = {"http://a/": {"children": ["/0"]}, "http://a/0": {"path": "/0", "children": ["/0"]}}
    result = asyncio.run(
        async_run_plugin(AsyncTree("http://a"), AsyncCannedClient(pages), RunConfig())
    )
    assert result.leaves_consumed == 1


def test_the_sample_recording_of_version_1_replays():
    lots, base = [], f"http://127.0.0.1:{sample.PORT}"
    with replay_client(RECORDING) as client:
        run_plugin(sample.Auction(), client, RunConfig(), lambda lot, sale: lots.append(lot))
        assert client.download(f"{base}/file").value.content == b"a file"
        assert "/other is not in the recording" in str(client.get(f"{base}/other").error)
    assert lots == sample.LOTS
    assert (
        asyncio.run(async_replay_client(RECORDING).get(f"{base}/lots/1")).value
        == b'{"price": "1.50"}'
    )
    with pytest.raises(ValueError, match="no recording in nowhere"):
        replay_client("nowhere")
