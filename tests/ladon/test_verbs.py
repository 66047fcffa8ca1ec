"""Any method, uploads, and which calls are retried."""

import email
import io

import pytest
from sites import in_turn, reply

from ladon import FullSyncHttpClientProtocol, HttpClient, SyncHttpClientProtocol
from ladon.testing import CannedClient, replay_client


@pytest.mark.parametrize("config", [{}, {"backend": "curl-cffi", "impersonate": "chrome"}])
def test_each_method_sends_its_body(way, site, config):
    def script(s):
        s.put(site / "a", json=[1])
        s.patch(site / "a", data={"k": "v"})
        s.delete(site / "a")
        return s.request("propfind", site / "a", data=b"<x/>").value

    assert way(script, **config) == b"/a"
    sent = [("PUT", b"[1]"), ("PATCH", b"k=v"), ("DELETE", b""), ("PROPFIND", b"<x/>")]
    assert [(hit.method, hit.body) for hit in site.hits] == sent


def test_only_idempotent_calls_are_retried(way, site):
    site.default = reply(status=503)
    calls = [("PUT", None), ("DELETE", None), ("POST", True), ("PATCH", True)]
    calls += [("POST", None), ("PATCH", None), ("PROPFIND", None), ("GET", False)]

    def script(s):
        for n, (method, idempotent) in enumerate(calls):
            s.request(method, site / n, idempotent=idempotent)

    way(script, retries=1)
    assert [len(site.to(f"/{n}")) for n in range(8)] == [2, 2, 2, 2, 1, 1, 1, 1]


def upload(client, site):
    files = {"doc": ("é.txt", io.BytesIO(b"\0\r\n"), "text/plain")}
    return client.post(site / "up", data={"title": "x"}, files=files, idempotent=True).value


def test_an_upload_is_retried_whole(way, site):
    site.default = in_turn(reply(status=503), reply("done"))
    assert way(lambda s: upload(s, site), retries=1) == b"done"
    first, hit = site.hits
    head = f"Content-Type: {hit.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + hit.body).get_payload()
    assert [part.get_payload(decode=True) for part in parts] == [b"x", b"\0\r\n"]
    assert first.body == hit.body and 'filename="é.txt"'.encode() in hit.body


def test_an_upload_replays(site):
    with HttpClient(settings={"LADON_RECORD": "saved"}) as client:
        upload(client, site)
    with replay_client("saved") as client:
        assert upload(client, site) == b"/up" and len(site.hits) == 1


def test_bad_calls(site):
    with HttpClient() as client:
        with pytest.raises(ValueError, match="method must be"):
            client.request("GET /other", site / "a")
        with pytest.raises(TypeError, match="not with json"):
            client.post(site / "a", json=1, files={"a": b"1"})
    assert not site.hits


def test_a_double_with_four_methods_is_still_a_client():
    double = type("Double", (), dict.fromkeys(("get", "head", "post", "download"), print))()
    assert isinstance(double, SyncHttpClientProtocol)
    assert not isinstance(double, FullSyncHttpClientProtocol)
    canned = CannedClient({"PUT http://a/": "put"})
    assert (
        isinstance(canned, FullSyncHttpClientProtocol) and canned.put("http://a/").value == b"put"
    )
