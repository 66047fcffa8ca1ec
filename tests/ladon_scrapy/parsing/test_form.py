import asyncio
import random
import re

import pytest
from markup_samples import chromium_tab, page_of
from sites import reply

from ladon import AsyncHttpClient, HttpClient, LeafUnavailableError
from ladon_scrapy import Page
from ladon_scrapy.parsing import colors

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
    def sent():
        hit = [hit for hit in site.hits if hit.path in ("/sent", "/gone")][-1]
        kind, _, boundary = hit.headers.get("Content-Type", "").partition("; boundary=")
        body = hit.body.replace(boundary.encode(), b"B") if boundary else hit.body
        told = hit.headers.get("Referer"), hit.headers.get("Origin")
        return hit.method, hit.target, kind, body, told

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
    with chromium_tab() as tab:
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


# Each control, and the pairs that Chromium sends for it.
CLEANED = {
    "<input name=a type=range>": "a=50",
    "<input name=a type=range min=0 max=5>": "a=3",
    "<input name=a type=range min=10 max=5>": "a=10",
    "<input name=a type=range value=200>": "a=100",
    "<input name=a type=range min=0 max=10 step=4 value=10>": "a=8",
    "<input name=a type=range min=0 max=1 step=.1 value=.26>": "a=0.3",
    "<input name=a type=range max=5 step=any>": "a=2.5",
    "<input name=a type=range value=2.50>": "a=2.5",
    "<input name=a type=color>": "a=#000000",
    "<input name=a type=color value=#AABBCC>": "a=#aabbcc",
    "<input name=a type=color value=#F0a>": "a=#ff00aa",
    "<input name=a type=color value=red>": "a=#ff0000",
    "<input name=a type=color value=RebeccaPurple>": "a=#663399",
    "<input name=a type=color value='rgba(1, 2, 300, 0.5)'>": "a=#0102ff",
    "<input name=a type=color value='rgb(50% none 1 / 50%)'>": "a=#800001",
    "<input name=a type=color value='hsl(120, 100%, 25%)'>": "a=#008000",
    "<input name=a type=color value='hwb(0.5turn 20% 40%)'>": "a=#339999",
    "<input name=a type=color value='rgb(50%, 1, 1)'>": "a=#000000",
    "<input name=a type=color value=nonsense>": "a=#000000",
    "<input name=a type=email value=' x@y.z '>": "a=x@y.z",
    "<input name=a type=email multiple value=' x@y.z , w@y.z'>": "a=x@y.z,w@y.z",
    "<input name=a type=url value=' http://x/ '><input name=b value=' x '>": "a=http://x/&b= x ",
    "<input name=a type=number value=1,5><input name=b type=number value=1e3>": "a=&b=1e3",
    "<input name=a type=date value=2026-02-30><input name=b type=time value=09:30>": "a=&b=09:30",
    "<input name=a type=week value=2026-W53><input name=b type=month value=2026-13>": (
        "a=2026-W53&b="
    ),
    "<input name=a type=datetime-local value='2026-01-02 03:04:00'>": "a=2026-01-02T03:04",
    "<input name=a dirname=d><textarea name=b dirname=e dir=rtl></textarea>": "a=&d=ltr&b=&e=rtl",
    "<p dir=rtl><input name=a type=search dirname=d></p>": "a=&d=rtl",
    "<input name=a dirname=d dir=auto value=שלום>": "a=שלום&d=rtl",
    "<p dir=rtl><input name=a type=tel dirname=d></p>": "a=&d=ltr",
    "<input name=a type=hidden dirname=d><input name=b type=number dirname=e>": "a=&d=ltr&b=",
    "<input name=a type=nonsense dirname=d>": "a=&d=ltr",
    "<input name=a type=submit value=x dirname=d>": "d=ltr&a=x",
    "<button name=a commandfor=x></button><button name=b value=1></button>": "b=1",
    "<button name=a type=submit commandfor=x value=1></button>": "a=1",
    "<input name=a type=image>": "a.x=0&a.y=0",
    "<select name=a><option>x<script>y</script></select>": "a=x",
    "<datalist><input name=a></datalist>": "a=",
    "<table><tr><td><input name=a></td></tr></form><tr><td><input name=b></table>": "a=&b=",
}


def pairs_of(controls):
    pairs = page_of(f"<form>{controls}</form>").form().pairs
    return "&".join(f"{name}={value}" for name, value in pairs)


@pytest.mark.parametrize("controls", CLEANED)
def test_a_value_is_cleaned_as_its_type_demands(controls):
    assert pairs_of(controls) == CLEANED[controls]


@pytest.mark.slow
def test_chromium_cleans_values_alike():
    script = """() => {
        const form = document.forms[0];
        const submits = [...form.querySelectorAll("input, button")];
        const first = submits.find(each => ["submit", "image"].includes(each.type));
        return [...new FormData(form, first)].map(pair => pair.join("=")).join("&");
    }"""
    theirs = {}
    with chromium_tab() as tab:
        for controls in CLEANED:
            tab.set_content(f"<form>{controls}</form>")
            theirs[controls] = tab.evaluate(script)
    assert theirs == CLEANED


@pytest.mark.slow
def test_chromium_reads_colours_alike():
    dice = random.Random(1)
    colours = [*colors._NAMES, " red", " #f00 ", " rgb(1,2,3) ", "rgb(1,2,3", "hwba(0 0% 0%)"]
    for _ in range(500):
        function, comma = dice.choice(["rgb", "RGBA", "hsl", "hwb"]), dice.choice([" ", ", "])
        units = dice.choices(["", "", "%", "%", "%", "deg"], k=3)
        parts = [f"{dice.randrange(101)}.{dice.randrange(1, 99)}{unit}" for unit in units]
        colours.append(f"{function}({comma.join(parts)})")
    controls = "".join(f"<input name=a type=color value='{each}'>" for each in colours)
    with chromium_tab() as tab:
        tab.set_content(f"<form>{controls}</form>")
        theirs = tab.evaluate("new FormData(document.forms[0]).getAll('a')")
    ours = page_of(f"<form>{controls}</form>").form().fields["a"]
    assert dict(zip(colours, ours, strict=True)) == dict(zip(colours, theirs, strict=True))


class Recorder:
    def get(self, url, headers, **_):
        return {name: value for name, value in headers.items() if name != "Content-Type"}

    post = get


@pytest.mark.parametrize(
    ("markup", "referer", "origin"),
    [
        ("<form>", "https://a/p?q=1", None),
        ("<form method=post>", "https://a/p?q=1", "https://a"),
        ("<form method=post action=//b/>", "https://a/", "https://a"),
        ("<form method=post action=http://a/>", None, "null"),
        ("<form method=post rel=noreferrer>", None, "null"),
        ("<meta name=referrer content=origin><form>", "https://a/", None),
        ("<meta name=referrer content=same-origin><form action=//b/>", None, None),
    ],
)
def test_it_tells_of_its_page_as_the_referrer_policy_allows(markup, referer, origin):
    sent = page_of(markup, url="https://user:secret@a/p?q=1#f").form().submit(Recorder())
    assert (sent.get("Referer"), sent.get("Origin")) == (referer, origin)


def test_the_callers_referer_wins():
    assert page_of("<form>").form().submit(Recorder(), headers={"referer": "x"}) == {"referer": "x"}


@pytest.mark.slow
def test_chromium_tells_another_origin_as_much(site):
    other = (site / "sent").replace("127.0.0.1", "localhost")
    policies = ["", "no-referrer", "origin", "same-origin", "nonsense, unsafe-url"]
    for number, policy in enumerate(policies):
        headers = {"Content-Type": "text/html", "Referrer-Policy": policy}
        site.routes[f"/{number}"] = reply(
            f"<form method=post action={other}><button>", headers=headers
        )
    with chromium_tab() as tab:
        for number in range(len(policies)):
            tab.goto(site / str(number))
            with tab.expect_navigation():
                tab.click("button")
    with HttpClient() as client:
        for number in range(len(policies)):
            Page(client.get(site / str(number))).form().submit(client)
    posts = [hit.headers for hit in site.hits if hit.method == "POST"]
    told = [(headers.get("Referer"), headers.get("Origin")) for headers in posts]
    assert told[len(policies) :] == told[: len(policies)] != []
