"""Files as people save them. Every command reads through the same code, so import stands for all."""

import json

import pytest

from .commands import by_id

CSV = 'id,name,price,zip,open\n1,Zoë,12.5,007,true\n2,"Ann, B",1234.75,10115,false\n3,Bob,3,02134,true\n'
ITEMS = [
    {"id": "1", "name": "Zoë", "price": 12.5, "zip": "007", "open": True},
    {"id": "2", "name": "Ann, B", "price": 1234.75, "zip": "10115", "open": False},
    {"id": "3", "name": "Bob", "price": 3, "zip": "02134", "open": True},
]
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in ITEMS)
SEMICOLONS = CSV.replace(",", ";").replace("Ann;", "Ann,")

SAME = {
    "clean.csv": CSV,
    "mark.csv": "\ufeff" + CSV,
    "utf16.csv": CSV.encode("utf-16"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r").rstrip(),
    "semicolons.csv": SEMICOLONS,
    "tabs.txt": SEMICOLONS.replace(";", "\t"),
    "decimal-comma.csv": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands.csv": CSV.replace("1234.75", '"1,234.75"'),
    "spaces.csv": CSV.replace(",", " , ").replace("Ann ,  ", "Ann, "),
    "empty-rows.csv": CSV.replace("\n2", "\n\n  \n,,,,\n2") + ",,,,\n\n",
    "last-separator.csv": CSV.replace("\n", ",\n"),
    "title.csv": "Shops, by name\n\n" + CSV,
    "sep.csv": "sep=;\n" + SEMICOLONS,
    "totals.csv": CSV + "Total,,1250.25,,\n",
    "capitals.CSV": CSV.replace("id", "ID").replace("true", "TRUE"),
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.jsonl": json.dumps(ITEMS),
    "indented.json": json.dumps(ITEMS, indent=2).replace("\n", "\r\n"),
    "lines.json": LINES.replace("\n", ",\n"),
    "number-ids.json": LINES.replace('"id": "1"', '"id": 1'),
}

REFUSED = {
    "empty.csv": (" \n", "is empty"),
    "latin.csv": (CSV.encode("cp1252"), "line 2: this is not UTF-8"),
    "latin.jsonl": (("\n" + LINES).encode("cp1252"), "line 2: this is not UTF-8"),
    "long-row.csv": (CSV.replace('"', ""), "line 3: the row has 6 cells"),
    "short-row.csv": (CSV + "4,Cy\n", "line 5: the row has 2 cells"),
    "open-quote.csv": (CSV.replace('B"', "B"), "line 3: a quote is not closed"),
    "same-names.csv": (CSV.replace("zip", "name"), "line 1: two columns are named 'name'"),
    "units.csv": ("id,weight,height\n,kg,cm\n1,2,3\n2,3,4\n", "line 2: this row has words"),
    "one-unit.csv": ("id,weight\n,kg\n1,2\n2,3\n", "line 2: this row has words"),
    "no-header.csv": ("1,Ann,31\n2,Bob,45\n", "line 1: '1' looks like a value"),
    "no-header-echo.csv": ("Ann,Oslo\nBob,Rome\nCy,Oslo\n", "line 1: 'Oslo' is also a value, on line 3"),
    "no-header-email.csv": ("Ann,ann@example.com\nBob,bob@example.com\n", "line 1: 'ann@example.com' looks like"),
    "no-header-code.csv": ("Ann,007\nBob,012\n", "line 1: '007' looks like a value"),
    "joined.csv": (CSV + "\ufeff" + CSV, "line 5: the column names come again"),
    "ambiguous.csv": ("id;weight\n1;1.234\n", "line 2: '1.234' in column 'weight' can be read in more than one way"),
    "typed.csv": ("id,age:int\n1,4\n2,old\n", "line 3: 'old' in column 'age' is not a whole number"),
    "fenced.csv": (f"```csv\n{CSV}```\n", "line 6: this is a Markdown code fence"),
    "comment.json": ("// shops\n" + LINES, "line 1: JSON has no comments"),
    "broken.jsonl": (LINES.replace("1234.75", "NaN"), "line 2: this is not valid JSON"),
    "cut.jsonl": (LINES[:-9], "line 3: the file ends inside the item"),
    "cut.json": (json.dumps(ITEMS)[:-1], "line 1: the array that starts here is never closed"),
    "numbers.json": ("[\n1, 2]", "line 2: an item must be a JSON object"),
    "wrapped.json": (json.dumps({"Documents": ITEMS}), "the list 'Documents'"),
}


def save(folder, file, content):
    (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / file


@pytest.mark.parametrize("file", SAME)
def test_a_file_reads_like_a_clean_one(account, name, tmp_path, file):
    account("import", save(tmp_path, file, SAME[file]), name)
    assert by_id(account.items(name)) == by_id(ITEMS)


@pytest.mark.parametrize("file", REFUSED)
def test_a_bad_file_gets_its_line_and_cause_and_makes_nothing(account, name, tmp_path, file):
    content, cause = REFUSED[file]
    message = account("import", save(tmp_path, file, content), name, status=1).stderr
    assert cause in message and "Nothing was written" in message
    assert not account.has(name)


@pytest.mark.parametrize(
    "content, flags, weight",
    [
        ("id;weight\n1;1.234\n", ["--decimal", "comma"], 1234),
        ("id;weight\n1;1.234\n", ["--decimal", "point"], 1.234),
        ("id;weight:string\n1;1.234\n", [], "1.234"),
        ("id,weight\n1,½\n".encode("cp1252"), ["--encoding", "windows-1252"], "½"),
        ("group,size\nid,weight\n1,4\n", ["--header-line", "2"], 4),
        ("id,weight\n1,−4\n", [], -4),
        ("id,weight\n1,1E5\n", [], "1E5"),
        ("id,weight\n1,1E+05\n", [], 100000),
        ("id:weight\n1:4\n", ["--delimiter", ":"], 4),
        ("id,weight:int[]\n1,4;5\n", [], [4, 5]),
    ],
)
def test_an_option_or_a_heading_settles_a_doubt(account, name, tmp_path, content, flags, weight):
    account("import", save(tmp_path, "file.csv", content), name, *flags)
    assert account.items(name) == [{"id": "1", "weight": weight}]


@pytest.mark.parametrize(
    "cells, note",
    [
        (["4", "5", "n/a"], "'n/a' on line 4 is not a plain number"),
        (["$4.50", "$5"], "'$4.50' on line 2 has a unit"),
        (["01/02/2024", "31/01/2024"], "'01/02/2024' on line 2 is not an ISO date"),
    ],
)
def test_what_only_looks_like_numbers_or_dates_stays_text_with_a_note(account, name, tmp_path, cells, note):
    content = "id,value\n" + "".join(f"{number},{cell}\n" for number, cell in enumerate(cells))
    assert note in account("import", save(tmp_path, "file.csv", content), name).stderr
    assert [item["value"] for item in account.items(name)] == cells


@pytest.mark.parametrize(
    "content, flags, is_in_doubt",
    [
        ("name,city\nAnn,Oslo\n", [], True),
        ("name,city\nAnn,city\n", ["--header-line", "1"], False),
        ("name,city:string\nAnn,city\n", [], False),
        ("id,city\nAnn,city\n", [], False),
        ("name,city,age\nAnn,city,31\n", [], False),
    ],
)
def test_a_header_that_could_be_an_item_is_named_in_a_note(account, name, tmp_path, content, flags, is_in_doubt):
    notes = account("import", save(tmp_path, "file.csv", content), name, *flags).stderr
    assert ("line 1 (name, city) is taken to name the columns" in notes) == is_in_doubt
    assert ["city" in item for item in account.items(name)] == [True]


@pytest.mark.parametrize("row", [{"kind": "kind", "of": "word"}, {"2024": "good"}])
def test_the_header_of_an_exported_query_is_not_taken_for_an_item(account, name, tmp_path, row):
    account("import", save(tmp_path, "file.json", json.dumps({"id": "1", "row": row})), name)
    account("export", name, tmp_path / "rows.csv", "--query", "SELECT VALUE c.row FROM c")
    account("import", tmp_path / "rows.csv", name + "2")
    assert [item | {"id": None} for item in account.items(name + "2")] == [row | {"id": None}]


def test_numbers_that_may_be_versions_get_a_note(account, name, tmp_path):
    assert "1.10 on line 2" in account("import", save(tmp_path, "file.csv", "id,v\na,1.10\nb,1.1\n"), name).stderr


def test_items_and_characters_may_straddle_the_readers_blocks(account, name, tmp_path):
    items = [{"id": str(n), "text": "é}東" * 4001, "inner": {"n": n + 0.5}} for n in range(100)]
    account("import", save(tmp_path, "file.json", json.dumps(items, ensure_ascii=False)), name)
    assert by_id(account.items(name)) == by_id(items)
