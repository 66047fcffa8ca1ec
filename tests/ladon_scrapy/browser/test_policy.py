"""The client's rules hold for a page's own requests, and nothing goes round the client."""

import select
import socket

import pytest
from scripted import SCRIPT, page, shown
from sites import in_turn, proxy_route, redirect, reply

from ladon import BlockedError, HttpClient, HttpClientConfig, Render, RenderError
from ladon.testing import replay_client

pytestmark = pytest.mark.slow

OPEN = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
FILLED = Render(wait_for="#app:not(:empty)")  # with it, another site's failure fails no page


def test_every_client_renders_with_its_retries_and_its_pace(way, site):
    site.routes["/"] = page("show((await Promise.all([text('/a'), text('/b')])).join(''))")
    site.routes["/a"] = in_turn(reply(status=503), reply("/a"))
    result = way(
        lambda session: session.get(site.url, render=True),
        retries=1,
        min_request_interval_seconds=0.1,
    )
    assert shown(result) == "/a/b"
    assert sorted(site.paths) == ["/", "/a", "/a", "/b"]
    assert site.hits[-1].at - site.hits[0].at > 0.25


def test_robots_txt_holds_for_a_pages_requests(client, site):
    site.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /api")
    site.routes["/"] = page("show(await text('/api'))")
    result = client.get(site.url, render=True)
    assert isinstance(result.error, RenderError)
    assert f"robots.txt disallows {site / 'api'}" in str(result.error)
    assert site.paths == ["/"]


def test_secrets_go_only_to_the_origin_that_the_call_named(site, other):
    site.routes["/"] = page(
        f"await text('/own'); await text('/hop'); await text('{other / 'direct'}');"
        f"location.href = '{other.url}'"
    )
    site.routes["/hop"] = redirect(other / "hopped")
    other.default = reply(headers=OPEN)
    other.routes["/"] = page(f"await fetch('{site / 'back'}', {{mode: 'no-cors'}}); show('done')")
    config = HttpClientConfig(
        user_agent="Bot/1",
        default_headers={"X-Key": "secret"},
        default_params={"key": "secret"},
        auth=("user", "secret"),
    )
    with HttpClient(config) as client:
        assert shown(client.get(site.url, render=True, headers={"X-Call": "secret"})) == "done"

    def secrets(hit):
        in_headers = [name for name in ("X-Key", "X-Call", "Authorization") if name in hit.headers]
        return len(in_headers) + ("secret" in hit.target + hit.headers.get("Referer", ""))

    assert {hit.path: secrets(hit) for hit in site.hits} == {
        "/": 4,
        "/own": 4,
        "/hop": 4,
        "/back": 0,
    }
    assert {hit.path: secrets(hit) for hit in other.hits} == {"/hopped": 0, "/direct": 0, "/": 0}
    assert {hit.headers["User-Agent"] for hit in site.hits + other.hits} == {"Bot/1"}


def test_a_page_shares_the_clients_cookies(client, new_site):
    site = new_site("127.0.0.3")
    site.routes["/login"] = reply(headers={"Set-Cookie": "session=1; HttpOnly"})
    site.routes["/token"] = reply(headers={"Set-Cookie": "csrf=2"})
    site.routes["/"] = page(
        "show(document.cookie); document.cookie = 'choice=3; path=/'; await text('/data')"
    )
    client.get(site / "login")
    client.get(site / "token")
    assert shown(client.get(site.url, render=True)) == "csrf=2"
    client.get(site / "plain")
    for path in ("/data", "/plain"):
        sent = site.to(path)[0].headers["Cookie"]
        assert sorted(sent.split("; ")) == ["choice=3", "csrf=2", "session=1"]


def test_a_page_cannot_use_the_clients_login_at_another_site(client, site, new_site):
    bank = new_site("127.0.0.4")
    client.cookies.set("session", "1", domain="127.0.0.4")
    site.routes["/"] = page(
        f"show(await text('{bank / 'account'}', {{credentials: 'include'}}).catch(() => 'refused'))"
    )
    assert shown(client.get(site.url, render=FILLED)) == "refused"
    assert "Cookie" not in bank.to("/account")[0].headers


def test_a_pages_requests_go_through_the_proxy(site, other):
    other.default = other.routes["/"] = proxy_route()
    site.routes["/"] = page("show(await text('/data'))")
    with HttpClient(HttpClientConfig(proxies={"http": other.url})) as client:
        assert shown(client.get(site.url, render=True)) == "/data"
    assert [hit.headers["Via"] for hit in site.hits] == ["test-proxy"] * 2


def test_a_page_is_replayed_with_its_site_and_its_api_off(site, new_site):
    api = new_site("127.0.0.2")
    api.default = reply("data", headers=OPEN)
    site.routes["/"] = page("", "<script defer src=/app.js></script>")
    script = f"text('{api / 'data'}', {{headers: {{'X-App': '1'}}}}).then(show)"
    site.routes["/app.js"] = reply(script, headers=SCRIPT)
    with HttpClient(settings={"LADON_RECORD": "recording"}) as client:
        assert shown(client.get(site.url, render=True)) == "data"
    assert api.hits[-1].headers["Origin"] == site.url
    site.stop()
    api.stop()
    with replay_client("recording") as client:
        assert shown(client.get(site.url, render=True)) == "data"


def test_a_public_pages_scripts_reach_no_private_address(site, new_site):
    private = new_site("127.0.0.2")
    private.default = reply("private", headers=OPEN)
    port = private.host.partition(":")[2]
    site.routes["/hop"] = redirect(private.url)
    site.routes["/worker.js"] = reply(
        f"fetch('{private.url}').catch(() => {{}}).then(() => postMessage(0))", headers=SCRIPT
    )
    site.routes["/"] = page(
        f"""const urls = ['{private.url}', '/hop', 'http://0x7f.2:{port}/'];
        const texts = await Promise.all(urls.map((url) => text(url).catch(() => 'no')));
        await new Promise((resolve) => (new Worker('/worker.js').onmessage = resolve));
        show(texts.join(' '))""",
        f"<script src={private / 'a.js'}></script><link rel=stylesheet href={private / 'a.css'}>",
    )
    site.routes["/leave"] = page(f"location.href = '{private.url}'")
    with HttpClient(settings={"LADON_PRIVATE_NETWORKS": "127.0.0.2/32"}) as client:
        assert shown(client.get(site.url, render=FILLED)) == "no no no"
        assert "private address 127.0.0.2" in str(client.get(site / "leave", render=True).error)
    assert not private.connections


def test_what_cannot_be_intercepted_has_no_network(client, site, other):
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        udp = f"127.0.0.1:{datagrams.getsockname()[1]}"
        site.routes["/shared.js"] = reply(
            f"onconnect = (e) => fetch('{other.url}').catch(() => e.ports[0].postMessage(0))",
            headers=SCRIPT,
        )
        site.routes["/"] = page(
            f"""await new Promise((end) => (new WebSocket('ws://{other.host}').onclose = end));
            await new WebTransport('https://{udp}').ready.catch(() => {{}});
            new SharedWorker('/shared.js');
            link.click();
            const turn = {{urls: 'turn:{other.host}?transport=tcp',
                username: 'a', credential: 'a'}};
            const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{udp}'}}, turn]}});
            peer.createDataChannel('a');
            await peer.setLocalDescription();
            await sleep(500);
            show('done')""",
            f"""<link rel=preconnect href={other.url}><a id=link target=_blank href={other.url}></a>
            <script type=speculationrules>{{"prefetch": [{{"urls": ["{other.url}"]}}]}}</script>""",
        )
        assert shown(client.get(site.url, render=True)) == "done"
        assert not select.select([datagrams], [], [], 0)[0]
    assert not other.connections


def test_a_page_over_https_is_a_secure_context_in_the_clients_language(tls_site):
    tls_site.routes["/"] = page("show([isSecureContext, navigator.language, await text('/data')])")
    config = HttpClientConfig(verify_tls=False, default_headers={"Accept-Language": "de-AT, de"})
    with HttpClient(config) as client:
        assert shown(client.get(tls_site.url, render=True)) == "true,de-AT,/data"


def test_another_site_that_has_answered_before_gets_its_retries(site, new_site):
    api = new_site("127.0.0.2")
    api.default = reply("data", headers=OPEN)
    api.routes["/second"] = in_turn(reply(status=503), api.default)
    site.routes["/"] = page(f"await text('{api / 'first'}'); show(await text('{api / 'second'}'))")
    with HttpClient(HttpClientConfig(retries=1)) as client:
        assert shown(client.get(site.url, render=True)) == "data"


def test_a_challenge_to_a_data_request_blocks_the_call(client, site):
    site.routes["/"] = page("show(await text('/data'))")
    site.routes["/data"] = reply("Wait", status=403, headers={"cf-mitigated": "challenge"})
    assert isinstance(client.get(site.url, render=True).error, BlockedError)


def test_blocked_if_sees_what_scripts_wrote(site):
    site.routes["/"] = page("app.innerHTML = '<p class=den' + 'ied>Go away</p>'")
    with HttpClient(HttpClientConfig(blocked_if=".denied")) as client:
        assert isinstance(client.get(site.url, render=True).error, BlockedError)
