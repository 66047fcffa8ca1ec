"""The packages that only some features need."""

import shlex
from importlib import import_module
from typing import Any

from ladon.base.errors import MissingExtraError

# extra: the module, its package, and what it is for
EXTRAS = {
    "browser": ("playwright", "playwright", "rendering"),
    "cffi": ("curl_cffi", "curl-cffi", 'backend="curl-cffi"'),
    "cluster": ("distributed", "distributed", "running on workers"),
    "duckdb": ("duckdb", "duckdb", "a DuckDB feed"),
    "gcs": ("google.cloud.storage", "google-cloud-storage", "a feed on GCS"),
    "parquet": ("pyarrow", "pyarrow", "Parquet, Arrow or DuckDB"),
    "postgresql": ("psycopg", "psycopg[binary]", "a PostgreSQL feed"),
    "s3": ("boto3", "boto3", "a feed on S3"),
    "socks": ("python_socks", "python-socks", "a SOCKS proxy"),
}


def require_extra(extra: str) -> Any:
    module, package, feature = EXTRAS[extra]
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(
            f"{feature} needs the package {package} (the extra [{extra}]): "
            f"pip install {shlex.quote(package)}"
        ) from None
