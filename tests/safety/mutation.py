"""Seeded damage to bytes, text and trees, and valid inputs to start from."""

import ast
import base64
import functools
import pickle
import random
import re
from pathlib import Path

EDGE_INTEGERS = [0, 1, -1, 127, 128, 255, 256, 32767, 65535, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
EDGE_TEXTS = ["", " ", "\0", "é", "\U0001f600", "\ud7ff", "'", '"', "\\", "\\u", "$", ".", "/", "%", "-", "x" * 300]
EDGE_NUMBERS = ["1e400", "-1e-400", "0.0", "-0", "9" * 40, "NaN", "0x", "1.", *map(str, EDGE_INTEGERS)]
TOKEN = re.compile(r"""\w+|'[^']*'|"[^"]*"|\s+|.""", re.DOTALL)


def strings_in_tests(folder, pattern):
    """The string literals of one API's tests that match, which makes every statement that they try a seed."""
    trees = [ast.parse(path.read_text()) for path in sorted((Path(__file__).parents[1] / folder).glob("*.py"))]
    constants = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    return [text for text in constants if isinstance(text, str) and len(text) < 2000 and re.match(pattern, text)]


tokens_of = functools.lru_cache(10_000)(TOKEN.findall)


def copy(tree):
    return pickle.loads(pickle.dumps(tree))


class Mutator(random.Random):
    def times(self):
        return range(self.choice([1, 1, 1, 2, 2, 3, 6]))

    def bytes(self, seeds):
        data = bytearray(self.choice(seeds))
        for _ in self.times():
            at, length, other = self.randint(0, len(data)), self.choice([1, 1, 2, 4, 8]), self.choice(seeds)
            number = (self.choice(EDGE_INTEGERS) % 256**length).to_bytes(length, self.choice(["big", "little"]))
            start = self.randint(0, len(other))
            data[at : at + length] = self.choice(
                [
                    number,
                    self.randbytes(length),
                    bytes(byte ^ 1 << self.randrange(8) for byte in data[at : at + length]),
                    bytes([self.randrange(48)]) + data[at + 1 : at + length],
                    b"",
                    other[start : start + self.randrange(40)],
                    data[at : at + self.randrange(1, 12)] * self.choice([2, 2, 300, 5000]),
                ]
            )
        return bytes(data[: self.randint(0, len(data))] if self.random() < 0.05 else data)

    def one_of(self, parts):
        """The parts, with one of them damaged."""
        damaged = self.randrange(len(parts))
        return [self.bytes([part]) if at == damaged else part for at, part in enumerate(parts)]

    def base64(self, tokens, alphabet=b"-_"):
        """Damages what a token stands for, and pads it only if the token was padded."""
        token = self.choice(tokens)
        damaged = base64.b64encode(self.bytes([base64.b64decode(token + "==", alphabet)]), alphabet).decode()
        return damaged if token.endswith("=") else damaged.rstrip("=")

    def text(self, seeds):
        tokens = list(tokens_of(self.choice(seeds)))
        for _ in self.times():
            other = tokens_of(self.choice(seeds))
            at, start, length = self.randint(0, len(tokens)), self.randint(0, len(other)), self.randint(1, 8)
            literals = [place for place, token in enumerate(tokens) if token[:1].isdigit() or token[:1] in "'\""]
            # Changing a literal keeps the syntax, and so reaches what lies behind the parser.
            if literals and self.random() < 0.5:
                edges = [*EDGE_NUMBERS, "null", "true", "[]", *(f"'{text}'" for text in EDGE_TEXTS)]
                tokens[self.choice(literals)] = self.choice(edges)
                continue
            tokens[at : at + self.choice([0, 1, 1, length])] = self.choice(
                [
                    [],
                    other[start : start + 1],
                    other[start : start + length],
                    other[start:],
                    [self.choice(EDGE_TEXTS)],
                    tokens[at : at + length] * self.choice([2, 2, 200, 3000]),
                ]
            )
        return "".join(tokens)

    def tree(self, seeds):
        tree = copy(self.choice(seeds))
        for _ in self.times():
            if not tree:
                break
            holder, key = self.choice(list(places(tree)))
            donor, donated = self.choice(list(places([self.choice(seeds)])))
            match self.randrange(5):
                case 0:
                    holder[key] = self.text([holder[key]]) if isinstance(holder[key], str) else [holder[key]]
                case 1:
                    holder[key] = copy(donor[donated])
                case _:
                    holder[key] = self.choice(
                        self.choice([EDGE_INTEGERS, EDGE_TEXTS, [None, True, 1e308, -0.5, [], {}]])
                    )
            if self.random() < 0.1:
                del holder[key]
        return tree


def places(tree):
    """Each (container, key) in a tree of dicts and lists."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else []
    for key in keys:
        yield tree, key
        yield from places(tree[key])
