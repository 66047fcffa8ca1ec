"""How a page is to be rendered. The browser itself is in ``ladon_scrapy.browser``."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ladon.base.options import Switch


@dataclass(frozen=True)
class Render:
    """What the browser does with a page before it is read."""

    wait_for: str | None = None
    """A CSS selector. The call fails if nothing matches it in time."""
    scroll: int = 0
    """The most times to scroll to the end. Scrolling stops once it adds nothing to the page."""
    click: str | None = None
    """A CSS selector. Its first visible match, if any, is clicked once, or before each scroll."""
    skip_requests: str | None = None
    """A regular expression. The page's requests for URLs that it finds are not sent."""

    def __post_init__(self) -> None:
        for name in ("wait_for", "click", "skip_requests"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise ValueError(f"{name} must be None or text that is not empty, got {value!r}")
        if type(self.scroll) is not int or self.scroll < 0:
            raise ValueError(f"scroll must be an integer >= 0, got {self.scroll!r}")
        if self.skip_requests is not None:
            try:
                re.compile(self.skip_requests)
            except re.error as error:
                raise ValueError(
                    f"skip_requests: {self.skip_requests!r} is no regular expression: {error}"
                ) from None


RenderChoice = Render | bool | Literal["auto"] | None
"""``"auto"`` renders only an empty script shell. ``None`` leaves the choice to the config."""


def check_render_choice(choice: object) -> None:
    if not (choice is None or isinstance(choice, Render | bool) or choice == "auto"):
        raise ValueError(f'render must be True, False, "auto" or a Render, got {choice!r}')


class RenderSwitch(Switch):
    """The kind of the option ``render``."""

    def parse(self, name: str, given: Any) -> Any:
        if isinstance(given, Render):
            return given
        return "auto" if str(given).strip().lower() == "auto" else super().parse(name, given)

    def check(self, name: str, value: Any) -> Any:
        check_render_choice(value)
        return value
