"""With ``type``, a thing that a page describes twice has one record."""

import json

import pytest
from web import crawled, page


def json_ld(**properties):
    item = json.dumps({"@context": "https://schema.org", "@type": "Product", **properties})
    return f'<script type="application/ld+json">{item}</script>'


def microdata(**properties):
    tags = "".join(f'<meta itemprop={name} content="{v}">' for name, v in properties.items())
    return f"<div itemscope itemtype=https://schema.org/Product>{tags}</div>"


PAN = {"name": "Pan"}
CASES = {
    "by name": (
        [json_ld(name="Pan &amp; lid", color=""), microdata(name="PAN  & lid", color="red")],
        [{"name": "Pan &amp; lid", "color": "red"}],
    ),
    "by code": (
        [json_ld(name="Pan", sku=7), microdata(name="Pan | Shop", sku="7")],
        [{"name": "Pan", "sku": 7}],
    ),
    "by URL": (
        [json_ld(name="Pan", url="pan"), microdata(name="A pan", url="/pan")],
        [{"name": "Pan", "item_url": "pan"}],
    ),
    "one has no name": ([json_ld(**PAN), microdata(color="red")], [PAN | {"color": "red"}]),
    "two blocks with one id": (
        [json_ld(**{"@id": "#p"}, **PAN), json_ld(**{"@id": "#p"}, color="red")],
        [{"@id": "#p", "name": "Pan", "color": "red"}],
    ),
    "a list in another order": (
        [json_ld(**PAN), json_ld(name="Pot"), microdata(name="Pot", size="L"), microdata(**PAN)],
        [PAN, {"name": "Pot", "size": "L"}],
    ),
    "a list with one URL": (
        [json_ld(name=name, url="/") for name in "AB"]
        + [microdata(name=name, url="/", sku=name) for name in "BA"],
        [{"name": name, "item_url": "/", "sku": name} for name in "AB"],
    ),
    "variants in both": (
        [json_ld(**PAN, size=s) for s in "SL"] + [microdata(**PAN, size=s, sku=s) for s in "LS"],
        [PAN | {"size": s, "sku": s} for s in "SL"],
    ),
    "other codes": (
        [json_ld(**PAN, sku="1"), microdata(**PAN, sku="2")],
        [PAN | {"sku": "1"}, PAN | {"sku": "2"}],
    ),
    "other names": ([json_ld(**PAN), microdata(name="Pot")], [PAN, {"name": "Pot"}]),
    "variants in one syntax": (
        [json_ld(**PAN, offers=price) for price in (1, 2)],
        [PAN | {"offers": price} for price in (1, 2)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_product_has_one_record(site, case):
    blocks, products = CASES[case]
    site.routes["/"] = page(text="".join(blocks))
    rows = crawled(site.url, type="Product", sitemap=False).rows
    assert rows == [{"url": site / "", "@type": "Product", **each} for each in products]
