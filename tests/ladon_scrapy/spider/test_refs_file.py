import csv
import random
from pathlib import Path

import pytest

from ladon.base.errors import UsageError
from ladon_scrapy.spider.refs_file import read_refs

A, B = "https://a.test/x", "https://b.test/?q=1,2;3"


def read(name, text):
    Path(name).write_bytes(text.encode())
    return read_refs(Path(name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", f"\ufeff# sites\r\n {A} \r\n\r\n{B}"),
        ("list.txt", f"url\n{A}\n{B}\n"),
        ("list.csv", f"{A}\n{B}\n"),
        ("list.CSV", f'\ufeffURL\r\n{A}\r\n"{B}"\r\n'),
        ("list.csv", f'Our sites,\n,\nName, Web site\n"A, Inc.", {A}\nB.com, "{B}"\nC,\n'),
        ("list.csv", f'sep=;\nname;url;price\nA;{A};9,50\nB;"{B}";1.5\n'),
        ("list.csv", f'url,note\n{A}\n"{B}",see https://c.test/\n'),
        ("list.tsv", f"1\t{A}\n2\t{B}\n"),
        ("list.txt", f"name\turl\nA\t{A}\nB\t{B}\n"),
    ],
)
def test_a_file_as_people_save_it_gives_its_urls(name, text):
    assert read(name, text) == [A, B]


def test_names_with_no_scheme_make_a_column_too():
    text = "Company,Site,Mail\nA,a.test,x@a.test\nB,www.b.test/docs/,y@b.test\n"
    assert read("list.csv", text) == ["a.test", "www.b.test/docs/"]


@pytest.mark.parametrize("name", ["ids.txt", "ids.csv"])
def test_refs_that_are_no_urls_stay_as_they_are(name):
    assert read(name, "news\n12,5\nsport\n") == ["news", "12,5", "sport"]


def test_a_mistyped_first_url_is_not_taken_for_a_header():
    assert read("list.csv", f"htps://c.test/\n{A}\n") == ["htps://c.test/", A]


def test_two_columns_of_urls_are_refused_by_name():
    with pytest.raises(UsageError, match=r"columns 1 \(site\) and 2 \(logo\); keep one"):
        read("list.csv", f"site,logo\n{A},{A}.png\n")


def test_random_spreadsheets_give_their_column():
    dice = random.Random(3)
    notes = ["", "A, Inc.", 'say "hi"', "two\nlines", "9,50", "a;b", "x@a.test", "1.5"]
    for _ in range(300):
        urls = [f"https://{n}.test/{dice.choice(['', 'a,b', 'a;b', 'é'])}" for n in range(5)]
        before, after = dice.randrange(3), dice.randrange(3)
        rows = [
            [*dice.choices(notes, k=before), url, *dice.choices(notes, k=after)] for url in urls
        ]
        header = [["name"] * before + ["url"] + ["note"] * after] * dice.randrange(2)
        with open("sites.csv", "w", newline="", encoding="utf-8-sig") as file:
            quoting = dice.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            csv.writer(file, delimiter=dice.choice(",;\t"), quoting=quoting).writerows(
                header + rows
            )
        assert read_refs(Path("sites.csv")) == urls, Path("sites.csv").read_text()
