"""A beginner's first ten minutes, in a real browser."""

import json

from azure.cosmos import CosmosClient
from playwright.sync_api import expect

ITEMS = [
    {"id": "1", "category": "personal", "name": "groceries", "description": "Pick up apples", "isComplete": False},
    {"id": "2", "category": "work", "name": "meetings", "description": "Meet the team", "isComplete": False},
]


def test_a_beginner_builds_a_to_do_list(start_server, page, manage):
    server = start_server("--ephemeral", embedded=True)
    page.goto(server.ready["explorer"])
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="New database").click()
    assert "key=" not in page.url
    dialog.get_by_label("Database id").fill("ToDoList")
    dialog.get_by_label("Manual").check()
    dialog.get_by_label("RU/s").fill("400")
    dialog.get_by_role("button", name="Create").click()

    page.get_by_role("button", name="New container").click()
    dialog.get_by_label("Container id").fill("Items")
    dialog.get_by_label("Partition key").fill("/category")
    expect(dialog.get_by_label("Shared")).to_be_checked()
    dialog.get_by_role("button", name="Create").click()

    editor = page.get_by_label("Item JSON")
    for item in ITEMS:
        page.get_by_role("button", name="New item").click()
        expect(page.get_by_role("heading", name="New item")).to_be_visible()
        editor.fill(json.dumps(item))
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("button", name="Delete")).to_be_visible()
        assert set(json.loads(editor.input_value())) == {*item, "_rid", "_self", "_etag", "_attachments", "_ts"}

    page.get_by_role("link", name="Query").click()
    results = page.get_by_role("region", name="Results")
    for query, names in [
        ("SELECT * FROM c", ["groceries", "meetings"]),
        ("SELECT * FROM c ORDER BY c.name DESC", ["meetings", "groceries"]),
        ("SELECT * FROM c WHERE c.category = 'work'", ["meetings"]),
    ]:
        page.get_by_role("textbox", name="Query").fill(query)
        page.get_by_role("button", name="Run").click()
        shown_names = results.locator('.code-name:text-is("\\"name\\"") + .code-string')
        expect(shown_names).to_have_text([json.dumps(name) for name in names])
        expect(results.get_by_role("status")).to_contain_text(" RU")

    page.get_by_role("link", name="Regions").click()
    page.get_by_role("button", name="Add region").click()
    dialog.get_by_label("Region").fill("North Europe")
    dialog.get_by_role("button", name="Add").click()
    expect(page.get_by_role("row", name="North Europe")).to_contain_text("Online")

    page.get_by_role("link", name="Consistency").click()
    page.get_by_label("Eventual").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The default is now eventual.")).to_be_visible()

    client = CosmosClient(server.ready["sql"], server.key)
    account, database = client.get_database_account(), client.get_database_client("ToDoList")
    assert account.ConsistencyPolicy["defaultConsistencyLevel"] == "Eventual"
    assert [region["name"] for region in account.ReadableLocations][1:] == ["North Europe"]
    assert database.get_throughput().offer_throughput == 400
    assert manage(server, "GET", "throughput?database=ToDoList&container=Items").json()["mode"] == "shared"
    assert database.get_container_client("Items").read_item("2", "work").items() >= ITEMS[1].items()
