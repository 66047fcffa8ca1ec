"""A login to Django's admin site, whose session expires in the middle of a concurrent crawl."""

import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest
from programs import served
from running import REPO, crawl

import ladon
from ladon import Expansion, Ref, SessionExpiredError
from ladon_scrapy import Page

pytestmark = pytest.mark.slow
USERS = [{"name": f"user{n}", "email": f"user{n}@example.com"} for n in range(60)]
LOGINS, USER_PAGES = "POST /admin/login/", r"GET /admin/auth/user/\d+/change/"


def private(result):
    page = Page(result)
    if "/admin/login/" in page.url:
        raise SessionExpiredError(page.url)
    return page


def groups(result):
    return [Ref(url) for url in private(result).links("#changelist-filter a[href*=groups__id]")]


def members(result):
    page = private(result)
    urls = [url.partition("?")[0] for url in page.links("#result_list tbody a")]
    further = [Ref(url) for url in page.links(".paginator a:not(.showall)")]
    return Expansion(None, [Ref(url, key=url) for url in urls], follow=further)


def user(result):
    return private(result).extract(name="#id_username::attr(value)", email="#id_email::attr(value)")


class Admin:
    name = "admin"
    concurrent = True

    def __init__(self, url, password="right"):
        self.url, self.login = url, {"username": "admin", "password": password}
        self.source, self.expanders, self.sink = self, [self], self

    def start_session(self, client):
        form = Page(client.get(f"{self.url}/admin/login/?next=/admin/")).form("#login-form")
        form.fill(self.login).submit(client)

    def discover(self, client):
        return groups(client.get(f"{self.url}/admin/auth/user/"))

    def expand(self, ref, client):
        return members(client.get(ref.url))

    def consume(self, ref, client):
        return user(client.get(ref.url))


class AsyncAdmin(Admin):
    async def start_session(self, client):
        form = Page(await client.get(f"{self.url}/admin/login/?next=/admin/")).form("#login-form")
        await form.fill(self.login).submit(client)

    async def discover(self, client):
        return groups(await client.get(f"{self.url}/admin/auth/user/"))

    async def expand(self, ref, client):
        return members(await client.get(ref.url))

    async def consume(self, ref, client):
        return user(await client.get(ref.url))


def by_the_spider(plugin, on_leaf):
    assert crawl(plugin, {"JOBDIR": "job"}, on_leaf=on_leaf).reason == "finished"


def by_the_runner(plugin, on_leaf):
    config = ladon.HttpClientConfig()

    async def note(record, parent):
        on_leaf(record, parent)

    async def run_async():
        async with ladon.AsyncHttpClient(config) as client:
            return await ladon.async_run_plugin(plugin, client, ladon.RunConfig(), note)

    if isinstance(plugin, AsyncAdmin):
        assert asyncio.run(run_async()).errors == ()
        return
    with ladon.HttpClient(config) as client:
        result = ladon.run_plugin(plugin, client, ladon.RunConfig(sync_concurrency=8), on_leaf)
    assert result.errors == ()


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    script = REPO / "tests/support/django_admin.py"
    with served(tmp_path_factory.mktemp("django"), sys.executable, script, "{port}") as server:
        yield server


@pytest.mark.parametrize("interface", [by_the_spider, by_the_runner])
@pytest.mark.parametrize("plugin", [Admin, AsyncAdmin])
def test_each_user_is_saved_once_with_one_login_for_each_expiry(django, plugin, interface):
    found, logins, pages = [], len(django.requests(LOGINS)), len(django.requests(USER_PAGES))

    def on_leaf(record, parent):
        found.append(record)
        if len(found) in (3, 28):
            with closing(sqlite3.connect(django.log.with_name("django.sqlite"))) as db, db:
                db.execute("UPDATE django_session SET expire_date = '2000-01-01 00:00:00'")

    interface(plugin(django.url), on_leaf)

    assert sorted(found, key=str) == sorted(USERS, key=str)
    assert len(django.requests(LOGINS)) - logins == 3
    assert len(django.requests(USER_PAGES)) - pages > len(USERS) + 2  # several met one expiry


@pytest.mark.parametrize("plugin", [Admin, AsyncAdmin])
def test_a_wrong_password_is_fatal_and_is_not_tried_for_ever(django, plugin):
    logins = len(django.requests(LOGINS))
    result = crawl(plugin(django.url, "wrong"))
    assert result.reason == "fatal" and "start_session did not help" in result.summary.message
    assert len(django.requests(LOGINS)) - logins == 2
