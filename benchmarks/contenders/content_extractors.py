"""Usage: content_extractors.py NAME PAGES OUT. Runs one extractor on each labelled page."""

import json
import lzma
import sys
import time


def ladon():
    from ladon import Ok
    from ladon_scrapy import Page

    def page(body, url):
        return Page(Ok(body, {"url": url, "headers": {"Content-Type": "text/html; charset=utf-8"}}))

    return lambda body, url: page(body, url).markdown(), lambda body, url: page(body, url).metadata


def trafilatura():
    from trafilatura import extract, extract_metadata

    def markdown(body, url):
        return extract(
            body.decode(),
            url=url,
            output_format="markdown",
            include_links=True,
            include_comments=False,
        )

    def metadata(body, url):
        found = extract_metadata(body.decode(), url)
        return {"title": found.title, "author": found.author, "published": found.date}

    return markdown, metadata


def crawl4ai():
    """The steps that its crawler takes after a download, with its filter for main content."""
    from crawl4ai import DefaultMarkdownGenerator, LXMLWebScrapingStrategy, PruningContentFilter

    scraper = LXMLWebScrapingStrategy()
    generator = DefaultMarkdownGenerator(content_filter=PruningContentFilter())

    def markdown(body, url):
        cleaned = scraper.scrap(url, body.decode()).cleaned_html
        return generator.generate_markdown(cleaned, base_url=url, citations=False).fit_markdown

    return markdown, None


def scrapling():
    from scrapling.engines.toolbelt.custom import Response

    def markdown(body, url):
        return Response(url, body, 200, "OK", {}, {}, {}).markdown(main_content_only=True)

    return markdown, None


def main(name, pages, out):
    extractors = {each.__name__: each for each in (ladon, trafilatura, crawl4ai, scrapling)}
    markdown_of, metadata_of = extractors[name]()
    markdown_of(b"<p>This page loads what is imported late.</p>", "http://example.test/")
    with lzma.open(pages) as lines, open(out, "w") as results:
        for line in lines:
            page = json.loads(line)
            body = page["html"].encode()
            url = page["url"] or ""
            started = time.process_time()
            markdown = markdown_of(body, url)
            seconds = time.process_time() - started
            metadata = metadata_of(body, url) if metadata_of else None
            result = {"markdown": markdown or "", "metadata": metadata, "seconds": seconds}
            print(json.dumps(result), file=results)


if __name__ == "__main__":
    main(*sys.argv[1:])
