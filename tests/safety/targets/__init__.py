"""What the fuzzer aims at. A target sets up, and then yields how to make an input and how to send it."""

from . import console, cql, files, gremlin, mongo, nosql, postgres, strangers, table
from .common import TARGETS

__all__ = ["TARGETS", "console", "cql", "files", "gremlin", "mongo", "nosql", "postgres", "strangers", "table"]
