"""Generated commands must get the answers that mongod 7.0 gave, whose digests `tests/long/mongo` records."""

from pathlib import Path

from .generated.answers import answers, digest, rounds

SEED = 1
RECORDED = [line.split() for line in Path(__file__).with_name("mongod-answers.txt").read_text().splitlines()]


def test_generated_commands_get_the_answers_of_mongod(db):
    disagreements = []
    for recorded, (documents, indexes, commands) in zip(RECORDED, rounds(SEED, len(RECORDED)), strict=True):
        for expected, command, answer in zip(
            recorded, commands, answers(db, documents, indexes, commands), strict=True
        ):
            if digest(answer) != expected:
                disagreements.append((command, answer))
    assert not disagreements
