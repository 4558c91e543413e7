"""Runs TinkerPop's Gherkin scenarios against a server, as scripts and as bytecode.

python tests/long/gremlin/scenarios FEATURES GRAPHS [--only TEXT] [--mode script|bytecode]

FEATURES is the `features` folder of gremlin-test, and GRAPHS is TinkerPop's `data` folder, both from 3.8.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3]))

from features import read_features
from runner import Runner

from harness import Server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("--only", default="", help="run the scenarios whose file or name contains this")
    parser.add_argument("--mode", choices=["script", "bytecode"], action="append")
    parser.add_argument("--at-least", type=float, default=0.96, help="the share that has to pass")
    options = parser.parse_args()
    logging.disable()
    scenarios = [scenario for scenario in read_features(options.features) if options.only in scenario.name]
    passed = {}
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, "--ephemeral").start()
        runner = Runner(server, options.graphs)
        try:
            for mode in options.mode or ["script", "bytecode"]:
                failures = [(scenario, runner.failure(scenario, mode)) for scenario in scenarios]
                failures = [(scenario, failure) for scenario, failure in failures if failure]
                for scenario, failure in failures:
                    print(f"FAIL ({mode}) {scenario.name}\n    {scenario.traversal:.300}\n    {failure:.500}")
                passed[mode] = len(scenarios) - len(failures)
        finally:
            runner.close()
            server.finish()
    for mode, count in passed.items():
        print(f"{mode}: {count} of {len(scenarios)} scenarios pass")
    return int(min(passed.values()) < options.at_least * len(scenarios))


sys.exit(main())
