"""Pages that are made to cost their reader much, and every way to read one.

As a script it reads them under a cap on memory: hostile_pages.py [NAME...]. It prints a line for
each page and way, with the processor's seconds and "result" or the error.
"""

import resource
import sys
import time

from markup_samples import page_of

from ladon import LeafUnavailableError

MEMORY_CAP = 1024**3
READERS = {
    "text": lambda page: page.extract(a="body", b=["div"], c=["p"], d=["td"]),
    "html": lambda page: page.extract(a=["div::html"], b=["b::html"]),
    "nodes": lambda page: page.extract(a=["p::text"], b=[".a ::text"], c=["a::attr(href)"]),
    "blocks": lambda page: page.extract(a=["div", {"b": ["::text"], "c": "p::number"}]),
    "urls": lambda page: page.extract(a=["a::url"], b="p::number", c=["div::markdown"]),
    "links": lambda page: (page.links(), page.links("div a, img::attr(srcset)"), page.link("next")),
    "markdown": lambda page: (page.markdown(), page.markdown("div"), page.metadata),
    "structured": lambda page: page.structured("Product"),
    "table": lambda page: page.table(),
    "json": lambda page: page.json("script"),
    "form": lambda page: page.form(),
}
JSON_LD = '<script type="application/ld+json">'


def repeated(template, count):
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


PAGES = {
    "too many elements": lambda: "<p>x" * 3_100_000,
    "wide": lambda: "<div class=a>" + "<p>some words <a href=x>and a link</a>" * 50_000,
    "deep": lambda: "<div>" * 100_000 + "<p>x",
    "deep and long": lambda: "<div class=a>" * 500 + "<p>" + "word " * 400_000,
    "deep and wide": lambda: "<div class=a>" * 500 + "<p>x" * 50_000,
    "deep tables": lambda: "<table><tr><td>x" * 20_000,
    "reopened tags": lambda: "<p>" + repeated("<b a={n}>", 20) + "<p>x" * 1_000_000,
    "reopened attribute": lambda: f"<div><p><a href={'x' * 40_000}>" + "<p>x" * 40_000,
    "stray ends": lambda: "<div>" + "<p>x</p></p>" * 50_000,
    "noscripts": lambda: "<noscript><p>x</noscript>" * 50_000,
    "long base": lambda: (
        f"<base href=/{'a' * 500_000}/><div>" + repeated("<a href={n}>x</a>", 20_000)
    ),
    "srcset": lambda: f"<img srcset='{'a,' * 200_000} {'( ' * 200_000}'>",
    "digits": lambda: "<p>" + "1 " * 100_000 + "<p>" + "1,1." * 100_000,
    "spans": lambda: "<table>" + ("<tr>" + "<td colspan=1000 rowspan=65534>x" * 20) * 2000,
    "long header": lambda: f"<table><tr><th colspan=1000>{'x' * 100_000}" + "<tr><td>1" * 1000,
    "ragged": lambda: "<table><tr>" + "<th>a" * 20_000 + "<tr><td>1" * 20_000,
    "cyclic itemref": lambda: (
        "<p itemscope itemref=i0></p>"
        + repeated("<p id=i{n} itemprop=a itemscope itemref='i{next} i0'></p>", 2000)
    ),
    "doubling itemref": lambda: (
        "<p itemscope itemref=i0></p>"
        + repeated("<p id=i{n} itemprop='a b' itemscope itemref=i{next}></p>", 50)
    ),
    "shared itemref": lambda: (
        "<p itemscope itemref=i></p>" * 20_000 + "<div id=i>" + "<p itemprop=a>x" * 20_000
    ),
    "deep JSON": lambda: JSON_LD + "[" * 200_000 + "</script>" + JSON_LD + '{"a":' * 200_000,
    "broken JSON": lambda: (JSON_LD + "{a:'" + "/*" * 500 + "</script>") * 500,
    "open strings": lambda: "<script>" + "\\'" * 100_000 + '\\"' * 100_000,
    "controls": lambda: "<td><form></td>" + repeated("<input type=radio name={n} checked>", 20_000),
    "fieldsets": lambda: (
        "<form dir=auto>"
        + "<fieldset disabled><legend>" * 200
        + "<input name=a dirname=b>" * 10_000
    ),
    "ranges": lambda: "<form>" + "<input type=range name=a max=9e300 step=1e-999>" * 5000,
}


def outcome(reader, body):
    """Anything but the stage's own error is raised."""
    try:
        reader(page_of(body))
    except LeafUnavailableError as error:
        return str(error)
    return "result"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for name in sys.argv[1:] or PAGES:
        body = PAGES[name]().encode()
        for way, reader in READERS.items():
            started = time.process_time()
            said = outcome(reader, body)
            print(f"{time.process_time() - started:.2f}", name, way, said, sep="\t", flush=True)
