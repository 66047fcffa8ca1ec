"""The packages that only some features need."""

from importlib import import_module
from typing import Any

from ladon.base.errors import MissingExtraError

# extra: the module, its package, and what it is for
EXTRAS = {
    "cffi": ("curl_cffi", "curl-cffi", 'backend="curl-cffi"'),
    "cluster": ("distributed", "distributed", "running on workers"),
    "parquet": ("pyarrow", "pyarrow", "Parquet"),
    "socks": ("python_socks", "python-socks", "a SOCKS proxy"),
}


def require_extra(extra: str) -> Any:
    module, package, feature = EXTRAS[extra]
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f"{feature} needs the package {package} (the extra [{extra}]): pip install {package}"
        ) from None
