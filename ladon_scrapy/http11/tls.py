"""Whom to trust."""

import os

import certifi

from ladon_scrapy.http11.errors import Refused


def ca_bundle() -> str:
    """The certificates that requests and httpx would trust, and adapters therefore expect."""
    return (
        os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or certifi.where()
    )


def bad_certificate(host: str, why: object) -> Refused:
    """No retry can mend this."""
    return Refused(f"the TLS certificate of {host} was refused: {why}")
