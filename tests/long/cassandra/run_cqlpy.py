"""Runs ScyllaDB's `test/cqlpy` suite, unedited, against a CQL server. It needs Python 3.12.

The suite creates and drops keyspaces, so give it a throw-away server. Record first which tests pass on Cassandra:

    python run_cqlpy.py SCYLLADB --port 9042 --user cassandra --password cassandra --passed passing.txt
    python run_cqlpy.py SCYLLADB --port 10350 --password KEY --only passing.txt [--ignore-wording]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# These reach for Scylla's REST port, its log or its executable.
LEFT_OUT = ["compaction", "logs", "select_from_mutation_fragments", "sstable_validation", "tools"]


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="scylladb at commit 1a717f3014bcb0b45c664c93a3f2ef7310b251fe")
    parser.add_argument("--port", required=True)
    parser.add_argument("--user", default="localhost")
    parser.add_argument("--password", required=True)
    parser.add_argument("--only", type=Path, help="run only the tests that this file lists")
    parser.add_argument("--passed", type=Path, help="list the tests that pass in this file")
    parser.add_argument("--failed", type=Path, help="list the tests that fail in this file")
    parser.add_argument("--ignore-wording", action="store_true", help="check the kind of each error, and not its text")
    return parser.parse_args()


def run_suite(arguments, verdicts):
    environment = os.environ | {
        "CQLPY_USER": arguments.user,
        "CQLPY_PASSWORD": arguments.password,
        "CQLPY_VERDICTS": str(verdicts),
        "CQLPY_ONLY": str(arguments.only.absolute()) if arguments.only else "",
        "CQLPY_IGNORE_WORDING": "1" if arguments.ignore_wording else "",
        "PYTHONPATH": str(Path(__file__).parent.absolute()),
    }
    command = [sys.executable, "-m", "pytest", "test/cqlpy", "--confcutdir=test/cqlpy", "-p", "cqlpy_plugin"]
    command += ["--host", "127.0.0.1", "--port", arguments.port, "--runxfail", "--timeout=90", "-qq", "--tb=line"]
    command += [f"--ignore=test/cqlpy/test_{name}.py" for name in LEFT_OUT]
    subprocess.run(command, cwd=arguments.checkout, env=environment, stdout=subprocess.DEVNULL, check=False)


def main():
    arguments = read_arguments()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "verdicts"
        run_suite(arguments, path)
        verdicts = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    failed = {verdict["test"]: verdict["reason"] for verdict in reversed(verdicts) if verdict["outcome"] == "failed"}
    passed = {verdict["test"] for verdict in verdicts if verdict["outcome"] == "passed"} - failed.keys()
    for test, reason in sorted(failed.items()):
        print(test, " ".join(reason.split()), sep="\t")
    for listing, tests in [(arguments.passed, passed), (arguments.failed, failed)]:
        if listing:
            listing.write_text("".join(f"{test}\n" for test in sorted(tests)), encoding="utf-8")
    total = len(arguments.only.read_text(encoding="utf-8").splitlines()) if arguments.only else len(passed | {*failed})
    print(f"{len(passed)}/{total} passed")


if __name__ == "__main__":
    main()
