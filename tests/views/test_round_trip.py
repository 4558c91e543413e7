"""Changing one field through any API leaves every other field as it was, type included.

ORRERY_VIEW_SEEDS sets how many seeds each pair is tried with.
"""

import os
import random

import pytest

from .samples import ITEMS, SAMPLES


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORRERY_VIEW_SEEDS", 1))))
def test_random_items_survive_the_other(writer, other, seed):
    samples = SAMPLES[writer.name]
    home = samples.write(writer, random.Random(f"{writer.name} {other.name} {seed}"))
    written = samples.read(writer, home)
    assert len(written) == ITEMS

    for change in [other.write_back, other.update]:
        for item in other.all(home):
            change(home, item, "age", other.value(item, "age") + 100)
        read = samples.read(writer, home)
        assert read.keys() == written.keys()
        for age, fields in written.items():
            assert read[age] == fields, change.__name__
    assert sorted(writer.value(item, "age") for item in writer.all(home)) == list(range(200, 200 + ITEMS))

    for item in other.all(home):
        other.delete(home, item)
    assert writer.all(home) == []
