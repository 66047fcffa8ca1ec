"""The lists of private addresses, as pure functions: nothing here connects or looks a name up."""

import random
from ipaddress import IPv4Address, IPv6Address

import pytest

from ladon import HttpClientConfig
from ladon.networking.addresses import DEFAULT_PRIVATE_NETWORKS, FirstContact, PrivateNetworks

DEFAULT = PrivateNetworks(DEFAULT_PRIVATE_NETWORKS)
PRIVATE = """127.0.0.1 127.255.255.254 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1
    169.254.169.254 100.100.100.200 192.0.0.192 :: ::1 fd00:ec2::254 fe80::1 fe80::1%eth0
    ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::ffff:0.0.0.0 64:ff9b::10.0.0.1 2002:c0a8:101::1"""
PUBLIC = """1.1.1.1 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 192.169.0.0 169.255.0.0
    100.128.0.0 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101::1"""


def test_the_default_list():
    assert [address for address in PRIVATE.split() if not DEFAULT.is_private(address)] == []
    assert [address for address in PUBLIC.split() if DEFAULT.is_private(address)] == []


def test_an_ipv4_address_is_the_same_inside_ipv6_and_no_global_one_is_private():
    dice = random.Random(1)
    for _ in range(1000):
        first = dice.choice([10, 100, 127, 169, 172, 192, dice.randrange(256)])
        address = IPv4Address(bytes([first]) + dice.randbytes(3))
        is_private = DEFAULT.is_private(address)
        assert not (is_private and address.is_global)
        for prefix in ("::ffff:", "64:ff9b::"):
            assert DEFAULT.is_private(IPv6Address(f"{prefix}{address}")) == is_private


@pytest.mark.parametrize(
    ("allowed", "permits"),
    [
        ("wiki.corp", True),
        (" Wiki.Corp. ", True),
        ("wiki.corp:8080", True),
        ("http://wiki.corp:8080/start", True),
        ("10.0.0.7", True),
        ("10.0.0.0/24", True),
        ("wiki.corp:22", False),
        ("corp", False),
        ("10.0.0.8", False),
        ("[::1]:8080", False),
        ("[::1]", False),
    ],
)
def test_an_exemption_as_users_type_it(allowed, permits):
    networks = PrivateNetworks(
        ["10.0.0.0/8"], HttpClientConfig(allow_private=allowed).allow_private
    )
    assert networks.permits("wiki.corp", 8080, "10.0.0.7") == permits


@pytest.mark.parametrize("text", ["*.corp", "two words", "10.0.0.0/33", "host:port", ""])
def test_an_exemption_that_could_match_nothing_is_refused(text):
    with pytest.raises(ValueError, match="allow_private"):
        HttpClientConfig(allow_private=[text])


def test_only_the_first_host_counts_and_it_can_only_turn_public():
    first = FirstContact()
    seen = []
    for host, is_public in [("a", False), ("b", True), ("a", True), ("a", False)]:
        first.note(host, is_public)
        seen.append((first.host, first.is_public))
    assert seen == [("a", False), ("a", False), ("a", True), ("a", True)]
