"""A parsed page's main content, its Markdown and its metadata.

No function here changes the tree that it is given.
"""

lazy from ladon_scrapy.content.links import TooLargeError
lazy from ladon_scrapy.content.main import main_markdown
lazy from ladon_scrapy.content.markdown import to_markdown
lazy from ladon_scrapy.content.metadata import read_metadata

__all__ = ["TooLargeError", "main_markdown", "read_metadata", "to_markdown"]
