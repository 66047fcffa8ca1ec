"""Pages whose content a script writes."""

import psutil
from sites import reply

from ladon_scrapy import Page

HTML = {"Content-Type": "text/html; charset=utf-8"}
SCRIPT = {"Content-Type": "text/javascript"}


def page(script, body="", headers=None):
    """A route. The script may await, and may call ``show(text)`` and ``text(url, options)``."""
    return reply(
        f"""<!doctype html><title>App</title><div id="app"></div>{body}<script>
        const show = (words) => (document.querySelector("#app").textContent = words);
        const text = async (...request) => (await fetch(...request)).text();
        const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
        (async () => {{ {script} }})();
        </script>""",
        headers=HTML | (headers or {}),
    )


def shown(result):
    assert result.ok, result.error
    return Page(result).extract(text="#app")["text"]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
