import asyncio
import re
import shutil

import pytest
from markup_samples import page_of
from sites import reply

from ladon import AsyncHttpClient, HttpClient, LeafUnavailableError
from ladon_scrapy import Page

CONTROLS = """
<input type=hidden name=token value="a&amp;b é"><input name=user><input value=nameless>
<input type=HIDDEN name=_charset_><input name=line value="a
b">
<input type=checkbox name=tag value=x checked><input type=checkbox name=off>
<input type=checkbox name=on checked><input type=checkbox name=tag value=y checked>
<input type=radio name=r value=1 checked><input type=radio name=r value=2 checked>
<select name=first><option disabled>no<option>  a   b <option>c</select>
<select name=last><option selected>a<option selected value="">b</select>
<select name=box size=3><option>a</select>
<select name=many multiple><option selected>a<optgroup disabled><option selected>b</optgroup>
<option selected value=ж>c</select>
<textarea name=text>
one &lt;
two</textarea>
<form id=nested>
<input name=no disabled><input name=elsewhere form=other><template><input name=no></template>
<fieldset disabled><legend><input name=legend></legend><input name=no></fieldset>
<input type=file name=upload><input type=reset name=no><button type=button name=no></button>
<button name=go value=save id=save>Save</button><input type=submit name=delete id=delete
formaction="/gone?old=1" formmethod=get>
"""


def document(attributes):
    """The form's element ends with its table cell, before its controls."""
    form = f"<form id=f action='sent?q=1#x' {attributes}></td><td>{CONTROLS}</form>"
    return f"<form id=other></form><table><tr><td>{form}</table><input name=outside form=f value=1>"


def test_a_form_has_the_fields_that_a_browser_would_send():
    form = page_of(document("method=Post"), url="http://a/d/").form("#f")
    assert (form.method, form.action) == ("POST", "http://a/d/sent?q=1")
    assert form.fields == {
        "token": "a&b é",
        "user": "",
        "_charset_": "UTF-8",
        "line": "ab",
        "tag": ["x", "y"],
        "on": "on",
        "r": "2",
        "first": "a b",
        "last": "",
        "many": ["a", "ж"],
        "text": "one <\ntwo",
        "legend": "",
        "upload": "",
        "go": "save",
        "outside": "1",
    }


def test_filling_keeps_the_order_and_refuses_an_unknown_name():
    form = page_of(
        "<form><input name=a><input name=b[]><input name=c><input type=radio name=d>"
    ).form()
    filled = form.fill({"b[]": [1, 2]}, d="x", a="secret", c=None).add(e="y")
    assert filled.pairs == (("a", "secret"), ("b[]", "1"), ("b[]", "2"), ("d", "x"), ("e", "y"))
    assert form.fields["a"] == "" and "secret" not in repr(filled)
    with pytest.raises(ValueError, match="no field 'z', only .'a'"):
        form.fill(z="1")
    with pytest.raises(TypeError, match="'a' takes text"):
        form.fill(a=b"1")


def test_a_missing_form_or_button_is_named():
    page = page_of("<div id=x></div><form></form>")
    with pytest.raises(LeafUnavailableError, match="no <form> matches '#x' in http://a/"):
        page.form("#x")
    with pytest.raises(LeafUnavailableError, match="no submit button.*'#x'"):
        page.form(button="#x")


def test_it_is_sent_in_the_pages_encoding_by_either_client(site):
    body = (
        "<base href=/b/><form method=post><input name=q></form><form action=?old=1><input name=q>"
    )
    site.routes["/p"] = reply(body, headers={"Content-Type": "text/html; charset=cp1252"})

    async def search(form):
        async with AsyncHttpClient() as client:
            await form.submit(client)

    with HttpClient() as client:
        page = Page(client.get(site / "p"))
        page.form().fill(q="é ж\n").submit(client)
    asyncio.run(search(page.form("[action]").fill(q="é")))
    post, get = site.hits[-2:]
    assert (post.method, post.target, post.body) == ("POST", "/p", b"q=%E9+%26%231078%3B%0D%0A")
    assert post.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert (get.method, get.target) == ("GET", "/b/?q=%E9")


@pytest.mark.slow
def test_chromium_sends_the_same_bytes(site):
    from playwright.sync_api import sync_playwright

    def sent():
        hit = [hit for hit in site.hits if hit.path in ("/sent", "/gone")][-1]
        kind, _, boundary = hit.headers.get("Content-Type", "").partition("; boundary=")
        body = hit.body.replace(boundary.encode(), b"B") if boundary else hit.body
        return hit.method, hit.target, kind, body

    cases = [
        ("", "#save"),
        ("method=post", "#save"),
        ("method=post", "#delete"),
        ("method=post accept-charset='nonsense windows-1252'", "#save"),
        ("method=post enctype=multipart/form-data", "#save"),
        ("method=post enctype=text/plain", "#save"),
    ]
    theirs, ours = [], []
    for number, (attributes, _) in enumerate(cases):
        headers = {"Content-Type": "text/html; charset=utf-8"}
        site.routes[f"/{number}"] = reply(document(attributes), headers=headers)
    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number, (_, button) in enumerate(cases):
            tab.goto(site / str(number))
            with tab.expect_response(re.compile("/sent|/gone")):
                tab.click(button)
            theirs.append(sent())
    with HttpClient() as client:
        for number, (_, button) in enumerate(cases):
            Page(client.get(site / str(number))).form("#f", button=button).submit(client)
            ours.append(sent())
    assert ours == theirs
