"""Creating, listing and deleting tables."""

import pytest

from .clients import entity, failure, refused


def test_a_deleted_table_loses_its_entities(service):
    table = service.create_table("lifecycle")
    table.create_entity(entity("r"))
    with refused(409, "TableAlreadyExists"):
        service.create_table("lifecycle")
    table.delete_table()
    with refused(404, "TableNotFound"):
        table.create_entity(entity("r"))
    assert list(service.create_table("lifecycle").list_entities()) == []


def test_names_match_in_any_letter_case(service):
    service.create_table("MixedCase").create_entity(entity("r"))
    assert service.get_table_client("mixedcase").get_entity("p", "r") == entity("r")
    with refused(409, "TableAlreadyExists"):
        service.create_table("MIXEDCASE")
    assert "MixedCase" in [table.name for table in service.list_tables()]


@pytest.mark.parametrize("name", ["my_table", "日本語", "a b", "it's", "x", "localhost"])
def test_names_may_be_as_free_as_in_cosmos(service, name):
    table = service.create_table(name)
    table.create_entity(entity("r"))
    assert list(table.list_entities()) == [table.get_entity("p", "r")]


@pytest.mark.parametrize("name", ["", "a/b", "a ", "a(b)", "tables", "$batch", "x" * 255, 5, None])
def test_a_name_that_no_url_could_hold_is_refused(rest, name):
    assert rest("POST", "/Tables", json={"TableName": name}).status_code == 400


def test_the_list_is_filtered_and_paged_by_name(service):
    names = [f"paged{number}" for number in range(5)]
    for name in reversed(names):
        service.create_table(name)
    pages = service.query_tables("TableName ge 'paged' and TableName lt 'pagee'", results_per_page=2).by_page()
    assert [[table.name for table in page] for page in pages] == [names[:2], names[2:4], names[4:]]


def test_one_table_is_read_by_name(rest, table):
    assert rest("GET", f"/Tables('{table.table_name}')").json()["TableName"] == table.table_name
    assert failure(rest("GET", "/Tables('absent')")) == (404, "ResourceNotFound")
    assert failure(rest("DELETE", "/Tables('absent')")) == (404, "ResourceNotFound")
