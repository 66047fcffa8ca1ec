"""Which certificates to trust, and which one to present."""

import os
import ssl

import certifi
from scrapy.settings import BaseSettings

from ladon_scrapy.compat import internals
from ladon_scrapy.http11.errors import Refused

_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def ca_bundle() -> str:
    """The file or folder of certificates that requests or httpx would trust."""
    for name in _BUNDLE_VARIABLES:
        if path := os.environ.get(name):
            return _existing(name, path)
    return certifi.where()


def client_certificate(settings: BaseSettings) -> tuple[str, str | None] | None:
    """The certificate's file, and the key's if that is another. Scrapy has no setting for them."""
    certificate, key = settings["LADON_TLS_CERT"], settings["LADON_TLS_KEY"]
    if key and not certificate:
        raise Refused("LADON_TLS_KEY is set, but LADON_TLS_CERT is not")
    if not certificate:
        return None
    key_file = _existing("LADON_TLS_KEY", key) if key else None
    return _existing("LADON_TLS_CERT", certificate), key_file


def _existing(name: str, path: str | os.PathLike[str]) -> str:
    if not os.path.exists(path):
        raise Refused(f"{name} names {path}, which does not exist")
    return os.fspath(path)


def tls_context(settings: BaseSettings, *, for_proxy: bool) -> ssl.SSLContext:
    context = internals.ssl_context(settings)
    context.set_alpn_protocols(["http/1.1"])
    if context.verify_mode != ssl.CERT_NONE:
        path = ca_bundle()
        try:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        except OSError as error:
            raise Refused(f"cannot read the certificate authorities in {path}: {error}") from None
    if not for_proxy and (files := client_certificate(settings)):
        try:
            context.load_cert_chain(*files, password=_refuse_password)
        except OSError as error:
            raise Refused(
                f"cannot read a PEM certificate and its key from LADON_TLS_CERT and LADON_TLS_KEY: "
                f"{error}"
            ) from None
    return context


def _refuse_password() -> str:
    """Without this, OpenSSL would ask on the terminal and stop the event loop."""
    raise Refused("the key of LADON_TLS_CERT is encrypted; give one that has no password")


def bad_certificate(host: str, why: object) -> Refused:
    """Not a network error, because a retry would meet the same certificate."""
    return Refused(f"the TLS certificate of {host} was refused: {why}")
