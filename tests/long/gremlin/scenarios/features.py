"""Reads the Gherkin files."""

import re
from dataclasses import dataclass, field

NEEDS_COMPUTER_OR_FILES = re.compile(
    r"withComputer|VertexProgramStrategy|\.(pageRank|peerPressure|connectedComponent|shortestPath|program|io)\("
)


@dataclass
class Line:
    """A Given, When or Then, with the text or the table below it."""

    sentence: str
    text: str = ""
    rows: list = field(default_factory=list)


@dataclass
class Scenario:
    name: str
    tags: list
    lines: list = field(default_factory=list)

    @property
    def traversal(self):
        return next((line.text for line in self.lines if line.sentence == "the traversal of"), "")


def read_features(folder):
    scenarios = [scenario for path in sorted(folder.glob("*/*.feature")) for scenario in _read(path)]
    return [
        scenario
        for scenario in scenarios
        if scenario.traversal
        and "@GraphComputerOnly" not in scenario.tags
        and not NEEDS_COMPUTER_OR_FILES.search(scenario.traversal)
    ]


def _read(path):
    scenarios, feature_tags, tags = [], [], []
    lines = iter(path.read_text(encoding="utf-8").splitlines())
    for line in map(str.strip, lines):
        if line.startswith("@"):
            tags += line.split()
        elif line.startswith("Feature:"):
            feature_tags, tags = tags, []
        elif line.startswith("Scenario:"):
            scenarios.append(Scenario(f"{path.stem}/{line.split(':', 1)[1].strip()}", feature_tags + tags))
            tags = []
        elif match := re.match(r"(?:Given|When|Then|And) (.*)", line):
            scenarios[-1].lines.append(Line(match[1]))
        elif line == '"""':
            text = []
            while (inner := next(lines)).strip() != '"""':
                text.append(inner)
            indent = len(text[0]) - len(text[0].lstrip()) if text else 0
            scenarios[-1].lines[-1].text = "\n".join(inner[indent:] for inner in text)
        elif line.startswith("|"):
            scenarios[-1].lines[-1].rows.append(line[1:-1].strip(" ").replace("\\\\", "\\"))
    return scenarios
