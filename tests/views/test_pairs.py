"""For each of the 25 pairs of APIs: one makes a container and writes to it, and the other reads and changes that."""


def person(api, item):
    return api.key(item), api.value(item, "name"), api.value(item, "age")


def test_the_other_reads_updates_and_deletes(writer, other):
    home = writer.create()
    writer.insert(home, "ann", {"name": "Ann", "age": 39})
    writer.insert(home, "bo", {"name": "Bø", "age": 7})

    assert person(other, other.get(home, "ann")) == ("ann", "Ann", 39)
    assert [person(other, item) for item in other.find(home, "age", 7)] == [("bo", "Bø", 7)]
    assert sorted(map(other.key, other.all(home))) == ["ann", "bo"]

    other.update(home, other.get(home, "ann"), "age", 40)
    assert person(writer, writer.get(home, "ann")) == ("ann", "Ann", 40)
    other.write_back(home, other.get(home, "ann"), "name", "Anna")
    assert [person(writer, item) for item in writer.find(home, "name", "Anna")] == [("ann", "Anna", 40)]

    other.delete(home, other.get(home, "ann"))
    assert writer.get(home, "ann") is None
    assert list(map(writer.key, writer.all(home))) == ["bo"]


def test_the_other_inserts(writer, other):
    home = writer.create()
    other.insert(home, "cy", {"name": "Cy", "age": 20})
    assert [person(writer, item) for item in writer.find(home, "age", 20)] == [("cy", "Cy", 20)]
    writer.write_back(home, writer.get(home, "cy"), "age", 21)
    assert person(other, other.get(home, "cy")) == ("cy", "Cy", 21)
