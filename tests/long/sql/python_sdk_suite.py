#!/usr/bin/env python3
"""Runs Microsoft's own tests for the Python SDK (azure-cosmos, MIT) against a Cosmos DB NoSQL endpoint.

    ORRERY_SQL_URL=http://127.0.0.1:8081/ ORRERY_KEY=<base64> python_sdk_suite.py [--list] [name ...]

A name is a key of FILES and limits the run to that file; --list counts the tests and needs no server.
ORRERY_TEST_TIMEOUT (seconds per test, 120) and ORRERY_SUITE_TIMEOUT (seconds in all, 1800) bound the run.
The total is fixed: a test that skips itself, errors or is never reached has not passed.
The server should have one region, Session as its default consistency, and no enforced RU limit
(the fixtures fill 400 RU/s containers as fast as they can).

The test files run unedited. They can open sockets to the given host and port only. Left out: the async twins
(same requests), unit tests of the client, Entra ID, multi-region, proxy and fault-injection files, and LEFT_OUT.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

VERSION = "4.17.1"
SDIST_SHA256 = "d692928a54d88163e96d41d8f899229ca2f6a6bf21973ece2bfc1f72d4b4edd8"
PINS = [
    f"azure-cosmos=={VERSION}",
    "azure-core==1.41.0",
    "requests==2.34.2",
    "urllib3==2.8.1",
    "aiohttp==3.14.5",
    "pytest==9.2.0",
    "pytest-timeout==2.4.0",
]

# tests/test_<name>.py -> number of selected tests
FILES = {
    "crud": 21,
    "crud_database": 5,
    "crud_container": 18,
    "crud_subpartition": 10,
    "crud_response_payload_on_write_disabled": 41,
    "cosmos_responses": 14,
    "container_properties_cache": 12,
    "backwards_compatibility": 5,
    "none_options": 16,
    "headers": 19,
    "user_configs": 2,
    "encoding": 8,
    "resource_id": 2,
    "partition_key": 6,
    "ttl": 1,
    "auto_scale": 3,
    "transactional_batch": 9,
    "session": 11,
    "read_items": 17,
    "routing_map": 6,
    "feed_range": 18,
    "change_feed": 6,
    "change_feed_all_versions": 2,
    "changefeed_partition_key_variation": 6,
    "query": 25,
    "query_cross_partition": 16,
    "query_execution_context": 4,
    "query_response_headers": 19,
    "aggregate": 1,
    "orderby": 15,
    "multi_orderby": 1,
    "computed_properties": 6,
    "query_feed_range": 20,
    "query_feed_range_multipartition": 16,
    "vector_policy": 7,
    "full_text_policy": 4,
    "query_vector_similarity": 7,
    "query_hybrid_search": 22,
    "change_feed_split": 1,
    "read_items_partition_split": 1,
    "latest_session_token": 3,
    "partition_split_query": 12,
}

# Tests that are dropped before they run, along with those that their authors switched off.
LEFT_OUT = "|".join(
    [
        r"timeout",  # client-side timers; one dials an unused port
        r"test_client_connection_retry_configuration",
        r"test_session_token_mwr_for_ops",  # invents a second region
        r"test_partitioned_collection_path_parser",  # its data file is not in the sdist
        r"test_invalid_connection_retry_configuration|test_enable_endpoint_discovery",  # client options only
    ]
)

PLUGIN = """
import json, os, re, socket, sys, types
from urllib.parse import urlsplit
import pytest

url = urlsplit(os.environ["ACCOUNT_HOST"])
port = url.port or (443 if url.scheme == "https" else 80)
addresses = {a[4][0] for a in socket.getaddrinfo(url.hostname, port)}
names = addresses | {url.hostname} | ({"localhost"} if "127.0.0.1" in addresses else set())

def only_the_server(event, args):
    if event == "socket.getaddrinfo" and args[0] not in names:
        raise OSError(f"{args[0]} is not the server under test")
    if event == "socket.connect" and isinstance(args[1], tuple):
        if args[1][0] not in addresses or args[1][1] != port:
            raise OSError(f"{args[1]} is not the server under test")
sys.addaudithook(only_the_server)

# The tests import two helpers from an unpublished package; the account key is the only credential.
for name in ("devtools_testutils", "devtools_testutils.azure_recorded_testcase", "devtools_testutils.helpers"):
    module = sys.modules[name] = types.ModuleType(name)
    module.get_credential = lambda **_: os.environ["ACCOUNT_KEY"]
    module.is_live = lambda: False

import test_config
config = test_config.TestConfig
config.local_host, config.is_emulator = config.host, True
test_config.CONTROL_PLANE_MAX_ATTEMPTS = 3
test_config.SLEEP_TIME = 1

def tolerant(step):  # a shared container that cannot be made fails only the tests that use it
    def run(*args):
        try:
            return step(*args)
        except Exception as error:
            print(f"setup: {step.__name__}: {error}"[:200])
    return staticmethod(run)
for name in dir(config):
    if name.endswith("container_if_not_exist") or name == "try_delete_database":
        setattr(config, name, tolerant(getattr(config, name)))

def record(**row):
    with open(os.environ["RESULTS"], "a") as out:
        out.write(json.dumps(row) + "\\n")

def switched_off(item):
    return (item.get_closest_marker("skip") or getattr(item.obj, "__unittest_skip__", False)
            or any(m.args and m.args[0] is True for m in item.iter_markers("skipif")))

def pytest_collection_modifyitems(items):
    items[:] = [i for i in items if not switched_off(i) and not re.search(os.environ["LEFT_OUT"], i.name)]
    record(collected=len(items))

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when == "call" or (report.when == "setup" and not report.passed):
        crash = getattr(report.longrepr, "reprcrash", None)
        skipped = isinstance(report.longrepr, tuple)
        why = crash.message if crash else report.longrepr[2] if skipped else str(report.longrepr or "")
        record(test=item.nodeid, passed=report.passed, why=" ".join(why.split())[:140])
    return report

def pytest_runtest_logreport(report):
    if report.failed and hasattr(report, "context"):  # a failed sub-test fails its test
        record(test=report.nodeid, passed=False, why="a sub-test failed")
"""


def install():
    cache = Path(os.environ.get("ORRERY_SUITE_CACHE") or Path.home() / ".cache/orrery-suites")
    home = cache.resolve() / f"sql-python-sdk-{VERSION}"
    python, ready = home / "venv/bin/python", home / "ready"
    if not ready.exists() or ready.read_text() != str(PINS):
        shutil.rmtree(home, ignore_errors=True)
        for command in (
            [sys.executable, "-m", "venv", home / "venv"],
            [python, "-m", "pip", "install", "-q", *PINS],
            [python, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", "azure-cosmos", "-d", home, PINS[0]],
        ):
            subprocess.run(command, check=True, stdout=sys.stderr)
        sdist = home / f"azure_cosmos-{VERSION}.tar.gz"
        if hashlib.sha256(sdist.read_bytes()).hexdigest() != SDIST_SHA256:
            sys.exit(f"{sdist.name} has an unexpected checksum")
        with tarfile.open(sdist) as tar:
            tar.extractall(home, [m for m in tar if m.name.startswith(f"azure_cosmos-{VERSION}/tests/")])
        ready.write_text(str(PINS))
    return python, home / f"azure_cosmos-{VERSION}/tests"


def run_file(python, tests, name, seconds, listing):
    """Returns the recorded rows and the last line of pytest's output."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results")
        results.touch()
        Path(scratch, "orrery_plugin.py").write_text(PLUGIN)
        env = {
            k: v
            for k, v in os.environ.items()
            if not re.match(r"AZURE_|COSMOS_|ACCOUNT_|GLOBAL_ACCOUNT_|PYTEST_|.*_LOCATION|.*_PROXY$", k.upper())
        }
        env.update(
            ACCOUNT_HOST="http://127.0.0.1:8081/" if listing else os.environ["ORRERY_SQL_URL"],
            ACCOUNT_KEY="a2V5" if listing else os.environ["ORRERY_KEY"],
            RESULTS=str(results),
            LEFT_OUT=LEFT_OUT,
            PYTHONPATH=f"{scratch}{os.pathsep}{tests}",
        )
        command = [
            python,
            "-m",
            "pytest",
            "-q",
            "--tb=line",
            "-p",
            "orrery_plugin",
            "-p",
            "no:cacheprovider",
            "-W",
            "ignore",
            "--rootdir",
            tests,
            "--timeout",
            os.environ.get("ORRERY_TEST_TIMEOUT", "120"),
            *(["--collect-only", "--noconftest"] if listing else []),
            tests / f"test_{name}.py",
        ]
        try:
            done = subprocess.run(
                command,
                env=env,
                cwd=scratch,
                timeout=seconds,
                text=True,
                errors="replace",
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            last = (done.stdout.strip().splitlines() or [""])[-1]
        except subprocess.TimeoutExpired:
            last = "out of time"
        return [json.loads(line) for line in results.read_text().splitlines()], last[:200]


def main():
    listing = "--list" in sys.argv
    names = [a for a in sys.argv[1:] if a != "--list"] or list(FILES)
    if set(names) - set(FILES) or not (listing or {"ORRERY_SQL_URL", "ORRERY_KEY"} <= set(os.environ)):
        sys.exit(__doc__)
    python, tests = install()
    deadline = time.monotonic() + float(os.environ.get("ORRERY_SUITE_TIMEOUT", 1800))
    passed = 0
    for name in names:
        started = time.monotonic()
        rows, last = [], "out of time"
        if started < deadline:
            rows, last = run_file(python, tests, name, min(600, deadline - started), listing)
        if listing:
            print(name, sum(r.get("collected", 0) for r in rows), f"(expected {FILES[name]})")
            continue
        failed = {r["test"]: r["why"] for r in reversed(rows) if r.get("passed") is False}
        good = {r["test"] for r in rows if r.get("passed")} - set(failed)
        passed += len(good)
        print(f"{name}: {len(good)}/{FILES[name]} in {time.monotonic() - started:.0f}s")
        for test, why in sorted(failed.items()):
            print(f"  FAIL {test.split('::')[-1]}: {why}")
        if len(good) + len(failed) < FILES[name]:
            print(f"  {FILES[name] - len(good) - len(failed)} not run: {last}")
        sys.stdout.flush()
    if not listing:
        print(f"{passed}/{sum(FILES[n] for n in names)} passed")


if __name__ == "__main__":
    main()
