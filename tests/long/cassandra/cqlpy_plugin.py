"""A pytest plugin that points ScyllaDB's unedited `test/cqlpy` suite at any CQL server.

`run_cqlpy.py` loads it. It replaces the suite's fixed sign-in, keeps the suite away from
Scylla's REST port and `nodetool`, and appends each test's verdict to a file.
"""

import importlib
import json
import os

import cassandra.auth
import pytest

_PlainTextAuthProvider = cassandra.auth.PlainTextAuthProvider


def _sign_in(username, password):
    if username == "cassandra":
        username, password = os.environ["CQLPY_USER"], os.environ["CQLPY_PASSWORD"]
    return _PlainTextAuthProvider(username, password)


def _ignore_wording():
    strict = pytest.raises

    def raises(expected, *args, match=None, **kwargs):
        return strict(expected, *args, **kwargs)

    pytest.raises = raises


def pytest_collection_modifyitems(items):
    importlib.import_module("test.cqlpy.util").PlainTextAuthProvider = _sign_in
    nodetool = importlib.import_module("test.cqlpy.nodetool")
    nodetool.has_rest_api = lambda cql: False
    nodetool.run_nodetool = lambda cql, *args: None
    if os.environ.get("CQLPY_IGNORE_WORDING"):
        _ignore_wording()
    if listing := os.environ.get("CQLPY_ONLY"):
        with open(listing, encoding="utf-8") as lines:
            wanted = set(lines.read().splitlines())
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        crash = getattr(report.longrepr, "reprcrash", None)
        verdict = {
            "test": report.nodeid,
            "outcome": "skipped" if hasattr(report, "wasxfail") else report.outcome,
            "reason": crash.message[:400] if crash else "",
        }
        with open(os.environ["CQLPY_VERDICTS"], "a", encoding="utf-8") as verdicts:
            print(json.dumps(verdict), file=verdicts)
