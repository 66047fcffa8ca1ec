"""How a page is to be rendered. The browser itself is in ``ladon_scrapy.browser``."""

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Render:
    """What the browser does with a page before it is read, in the order of these fields."""

    wait_for: str | None = None
    """A CSS selector. The call fails if nothing matches it in time."""
    scroll: int = 0
    """The most times to scroll to the end. Scrolling stops once it adds nothing to the page."""
    click: str | None = None
    """A CSS selector. Its first visible match is clicked, and again while that adds to the page."""
    skip: str | None = None
    """A regular expression. The page's requests for URLs that it finds are not sent."""

    def __post_init__(self) -> None:
        for name in ("wait_for", "click", "skip"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise ValueError(f"{name} must be None or text that is not empty, got {value!r}")
        if type(self.scroll) is not int or self.scroll < 0:
            raise ValueError(f"scroll must be an integer >= 0, got {self.scroll!r}")
        if self.skip is not None:
            try:
                re.compile(self.skip)
            except re.error as error:
                raise ValueError(f"skip: {self.skip!r} is no regular expression: {error}") from None


RenderChoice = Render | bool | Literal["auto"] | None
"""``"auto"`` renders only an empty script shell. ``None`` leaves the choice to the config."""


def check_render_choice(choice: object) -> None:
    if not (choice is None or isinstance(choice, Render | bool) or choice == "auto"):
        raise ValueError(f'render must be True, False, "auto" or a Render, got {choice!r}')
