import os
import ssl

import pytest
import trustme
from sites import Site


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
