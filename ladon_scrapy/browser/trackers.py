"""Whether a URL is that of analytics, ads or a consent banner, as far as its name tells."""

import re
from urllib.parse import urlsplit

# Those that pages load without `async`, or that their own scripts read from. No others need a name.
_VENDORS = (
    "addthis addtoany adnxs adobedtm adroll adsrvr amplitude chartbeat cloudflareinsights "
    "cookiebot cookielaw cookieyes crazyegg criteo datadoghq demdex doubleclick fullstory "
    "googleadservices googleoptimize googlesyndication googletagmanager googletagservices hotjar "
    "hs-scripts iubenda matomo mixpanel newrelic nr-data omtrdc onetrust optimizely outbrain piwik "
    "plausible posthog pubmatic quantserve rubiconproject rudderlabs rudderstack scorecardresearch "
    "segment sentry sharethis statcounter taboola tiqcdn trustarc umami usefathom usercentrics"
)
_WORDS = "ads adsbygoogle adserver adsystem analytics beacon gtag gtm prebid telemetry tracker"
_IN_HOST = re.compile(rf"\b(?:{'|'.join(f'{_VENDORS} {_WORDS} ad'.split())})\b")
_IN_PATH = re.compile(
    rf"\b(?:{'|'.join(_WORDS.split())})\b"
    r"|/(?:ad|collect|ga|matomo|piwik|pixel|track|tracking)(?:\.\w+)*/?\Z"
)


def is_tracker(url: str) -> bool:
    parts = urlsplit(url.lower())
    return bool(_IN_HOST.search(parts.hostname or "") or _IN_PATH.search(parts.path))
