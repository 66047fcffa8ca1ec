import secrets

import pytest
from postgres import postgres


@pytest.fixture(scope="session")
def postgres_url():
    with postgres() as url:
        yield url


@pytest.fixture(
    params=["sqlite", *(pytest.param(n, marks=pytest.mark.slow) for n in ("duckdb", "postgresql"))]
)
def table(request):
    """The name of a feed in each kind of database."""
    if request.param == "postgresql":
        return f"{request.getfixturevalue('postgres_url')}#t{secrets.token_hex(4)}"
    return f"out.{request.param}#records"
