"""The pages beyond the walk-through, in a real browser."""

import json
import re
from urllib.parse import quote

import pymongo
import pytest
from azure.cosmos import CosmosClient, PartitionKey
from playwright.sync_api import expect

from harness import Server
from harness.server import WRONG_KEY

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), "--ephemeral").start()
    yield server
    server.finish()


@pytest.fixture(scope="module")
def database(server):
    return CosmosClient(server.ready["sql"], server.key).create_database("db")


@pytest.fixture
def visit(server, page):
    """Signs in, and opens the page at these segments."""

    def visit(*segments):
        if page.url == "about:blank":
            page.goto(server.ready["explorer"])
            page.get_by_role("heading", name="Overview").wait_for()
        page.goto(f"{server.ready['sql']}_explorer/#/" + "/".join(quote(segment, safe="") for segment in segments))

    return visit


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_signing_in_takes_the_right_key_and_leaves_no_cookie(server, page):
    page.goto(f"{server.ready['sql']}_explorer")
    page.get_by_label("Account key").fill(WRONG_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key is not accepted.")
    page.get_by_label("Account key").fill(server.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert page.context.cookies() == []
    press(page, "Sign out")
    expect(page.get_by_label("Account key")).to_be_visible()


def test_stored_markup_stays_text(database, page, visit):
    container = database.create_container(MARKUP, PartitionKey("/key"))
    container.create_item({"id": MARKUP, "key": MARKUP, "label": MARKUP, MARKUP: MARKUP})

    def shows_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img:not(.brand img)").count() == 0

    visit("data", "db", MARKUP, "items")
    for selector in [".tree", "h1", ".rows", ".editor .copy"]:
        shows_text(selector)
    page.get_by_label("In every API").check()
    shows_text(".views")
    page.get_by_role("link", name="Query").click()
    press(page, "Run")
    shows_text(".json")
    page.get_by_role("radiogroup", name="Show as").get_by_label("Table").check()
    shows_text("thead")
    page.get_by_label("Gremlin").check()
    press(page, "Run")
    page.locator(".vertex").focus()
    shows_text(".inspector")


def test_editing_keeps_every_digit_and_never_overwrites_another_writer(server, database, page, visit):
    with pymongo.MongoClient(server.ready["mongo"]) as client:
        items = client.db.digits
        items.insert_one({"_id": "a/b?é", "b": 1, "2": "second", "long": 2**53 + 1})
        visit("data", "db", "digits", "items")
        editor = page.get_by_label("Item JSON")
        editor.fill(editor.input_value().replace('"b": 1', '"b": 2'))
        editor.press("Control+s")
        expect(page.get_by_role("button", name="Save")).to_be_disabled()
        assert list(items.find_one().items()) == [("_id", "a/b?é"), ("b", 2), ("2", "second"), ("long", 2**53 + 1)]

        items.update_one({}, {"$set": {"b": 3}})
        editor.fill(editor.input_value().replace('"b": 2', '"b": 4'))
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("Another client has changed this item")
        assert items.find_one()["b"] == 3

    page.get_by_role("link", name="Query").click()
    press(page, "Discard")
    page.get_by_label("NoSQL").check()
    press(page, "Run")
    expect(page.locator(".json")).to_contain_text(str(2**53 + 1))


def test_deleting_asks_first(database, page, visit):
    container = database.create_container("doomed", PartitionKey("/id"))
    for name in "ab":
        container.create_item({"id": name})
    dialog = page.get_by_role("dialog")

    def left():
        return [item["id"] for item in container.read_all_items()]

    visit("data", "db", "doomed", "query")
    page.get_by_label("MongoDB").check()
    page.get_by_role("textbox", name="Query").fill("db.doomed.deleteMany({})")
    press(page, "Run")
    press(dialog, "Cancel")
    page.get_by_role("link", name="Items").click()
    press(page, "Delete")
    dialog.press("Escape")
    assert left() == ["a", "b"]
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No item is open")).to_be_visible()
    assert left() == ["b"]

    page.get_by_role("link", name="Settings").click()
    press(page, "Delete container")
    dialog.get_by_role("textbox").fill("other")
    press(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_be_visible()
    assert left() == ["b"]
    dialog.get_by_role("textbox").fill("doomed")
    press(dialog, "Delete")
    expect(page.get_by_role("heading", name="db", exact=True)).to_be_visible()
    assert "doomed" not in [one["id"] for one in database.list_containers()]


def test_a_stored_procedure_is_written_and_run_and_settings_are_saved(database, page, visit):
    container = database.create_container("scripted", PartitionKey("/n"))
    container.create_item({"id": "a", "n": 7})
    visit("data", "db", "scripted", "scripts")
    press(page, "Write a stored procedure")
    page.get_by_label("Script id").fill("count")
    page.get_by_label("Partition key /n").fill("7")
    press(page, "Run")
    expect(page.locator(".outcome .json")).to_have_text('{ "items": 1 }')
    assert container.scripts.execute_stored_procedure("count", partition_key=8) == {"items": 0}

    page.get_by_role("link", name="Settings").click()
    throughput, expiry = (page.get_by_role("region", name=name) for name in ["Throughput", "Expiry"])
    throughput.get_by_label("Manual").check()
    throughput.get_by_label("RU/s").fill("1200")
    press(throughput, "Save")
    expect(page.get_by_text("Provisioned 1,200 RU/s.")).to_be_visible()
    expiry.get_by_label("Default").check()
    press(expiry, "Save")
    press(page.get_by_role("dialog"), "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert (container.get_throughput().offer_throughput, container.read()["defaultTtl"]) == (1200, 3600)

    page.get_by_role("link", name="Metrics").click()
    expect(page.locator(".chart svg")).to_have_count(4)
    expect(page.get_by_role("region", name="Hot keys").get_by_role("cell", name="7", exact=True).first).to_be_visible()


def test_the_advisor_and_the_calculator_answer(page, visit):
    readings = [
        {"id": str(n), "device": f"d{n % 200}", "site": f"s{n % 2}", "t": 1.7e9 + n // 100} for n in range(2000)
    ]
    lines = "\n".join(map(json.dumps, readings)).encode()
    visit("advisor")
    page.get_by_label("A file").check()
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "r.jsonl", "mimeType": "text/plain", "buffer": lines}
    )
    page.get_by_label("Candidate keys").fill("/site, /device")
    page.get_by_label("Time of an item").fill("/t")
    press(page, "Advise")
    expect(page.get_by_role("region", name="Recommendation").locator("code")).to_have_text("/device")
    expect(page.locator(".chart svg")).to_have_count(2)

    visit("calculator")
    for label, rate in {"Point reads": 700, "Queries": 0, "Creates": 0, "Updates": 0}.items():
        page.get_by_label(label, exact=True).fill(str(rate))
    expect(page.locator(".tile").first).to_have_text(re.compile("needed700 RU/s"))


def test_the_page_stays_signed_in_when_it_regenerates_its_own_key(start_server, page, manage):
    server = start_server("--ephemeral")
    page.goto(server.ready["explorer"])
    page.get_by_role("link", name="Keys").click()
    press(page, "Regenerate primary")
    press(page.get_by_role("dialog"), "Regenerate")
    expect(page.get_by_text("The key is new.")).to_be_visible()
    assert manage(server, "GET", "catalog").status_code == 401
    press(page, "Show keys")
    key = re.search("AccountKey=(.*?);", page.get_by_text("AccountEndpoint=").inner_text())[1]

    page.get_by_role("link", name="Allowed addresses").click()
    page.get_by_label("Addresses and blocks").fill("10.0.0.0/8\n")
    press(page, "Save")
    expect(page.get_by_text("Only these addresses may connect.")).to_be_visible()
    assert manage(server, "GET", "allowed-addresses", key=key).json()["addresses"] == ["10.0.0.0/8"]


def test_regions_fail_over_and_take_writes_everywhere(start_server, page, manage):
    server = start_server("--ephemeral", "--regions", "West US,North Europe", embedded=True)
    page.goto(server.ready["explorer"])
    page.get_by_role("link", name="Regions").click()
    dialog = page.get_by_role("dialog")
    press(page, "Fail over to North Europe")
    press(dialog, "Fail over")
    expect(page.get_by_role("row", name="North Europe")).to_contain_text("Reads and writes")
    page.get_by_label("Accept writes in every region").check()
    page.get_by_role("region", name="Replication").get_by_label("Lag in milliseconds").fill("250")
    press(page, "Save")
    expect(page.get_by_role("row", name="West US")).to_contain_text("Reads and writes")
    account = manage(server, "GET", "regions").json()
    assert (account["regions"][0]["name"], account["multiRegionWrites"], account["lagMs"]) == (
        "North Europe",
        True,
        250,
    )


def test_the_keyboard_alone_reaches_an_item_and_runs_a_query(database, page, visit):
    container = database.create_container("zz", PartitionKey("/id"))
    for name in ["first", "second"]:
        container.create_item({"id": name})

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    visit("")
    tab_to(page.get_by_role("link", name="zz", exact=True))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="first"))
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("Item JSON")).to_have_value(re.compile('"id": "second"'))
    tab_to(page.get_by_role("link", name="Query"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("textbox", name="Query"))
    page.keyboard.press("Control+Enter")
    expect(page.locator(".json")).to_contain_text("second")
