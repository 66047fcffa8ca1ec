import compileall
import ctypes
import os
import signal
import socket
import ssl
import struct
import sys
import threading
from pathlib import Path

import pytest
import trustme
from sites import Site
from ways import WAYS

from ladon_scrapy.demo import shop

# Otherwise Scrapy's own cookie middleware downloads the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
SO_ATTACH_REUSEPORT_CBPF = 51


def pytest_configure():
    """A child inherits an ignored signal, as under nohup or ``&``, but not a handler."""
    for number in (signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGINT)):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_xdist_setupnodes():
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source."""
    for folder in ("ladon", "ladon_scrapy", "tests/support"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=2)


def pytest_sessionstart():
    """Serve the demo shop from the one process that outlives every test.

    Each demo shares the shop's port, and one that exits would reset other tests' connections.
    A one-line BPF program has Linux give them all to the port's first socket.
    """
    if sys.platform == "linux" and "PYTEST_XDIST_WORKER" not in os.environ:
        server = shop._Server(("127.0.0.1", shop.PORT), shop._Handler)
        return_0 = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(return_0))
        server.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, program)
        threading.Thread(target=server.serve_forever, daemon=True).start()


@pytest.fixture(autouse=True)
def _own_folder_and_no_proxy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def new_site():
    sites = []

    def make(*args, **kwargs):
        sites.append(Site(*args, **kwargs))
        return sites[-1]

    yield make
    for site in sites:
        site.stop()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def other(new_site):
    """Another origin."""
    return new_site()


@pytest.fixture
def tls_site(new_site, tmp_path):
    """A site with a certificate of an authority that nobody trusts, whose own is in ``.ca``."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    site = new_site(tls=context)
    site.ca = str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(site.ca)
    return site


@pytest.fixture(params=WAYS)
def way(request):
    """``way(script, settings, **config)`` calls ``script(session)`` through one interface."""
    return WAYS[request.param]


@pytest.fixture
def get(way):
    """One GET through each interface. ``options`` are the call's, and the rest the config's."""
    return lambda url, options=None, **config: way(lambda s: s.get(url, **options or {}), **config)
