import os
import ssl

import pytest
import trustme
from sites import Site
from ways import WAYS

# Otherwise Scrapy's own cookie middleware downloads the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""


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
