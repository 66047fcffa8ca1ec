"""What a page says about itself."""

from collections.abc import Mapping, Sequence
from typing import Any

from turbohtml import Document

from ladon_scrapy.content.markdown import Resolve


def read_metadata(
    document: Document, resolve: Resolve, json_ld: Sequence[Mapping[str, Any]]
) -> dict[str, str | None]:
    """The page's title, description, author, date, language, canonical URL and image."""

    def absolute(link: str | None) -> str | None:
        try:
            return resolve(link) if link else None
        except ValueError:
            return None

    article = document.article()
    return {
        "title": article.title,
        "description": article.description,
        "author": article.byline,
        "published": article.date,
        "language": article.lang,
        "canonical": absolute(article.canonical),
        "image": absolute(article.image),
    }
