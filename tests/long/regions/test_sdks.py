"""Regions through the JavaScript and Java SDKs, each with tests in its own language. Needs npm and Maven."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from regions.account import NAMES

HERE = Path(__file__).parent


@pytest.fixture
def server(start_server):
    return start_server("--ephemeral", "--regions", ",".join(NAMES), "--region-lag", "0", embedded=True)


def run(commands, server, folder, url):
    environment = os.environ | {"ORRERY_SQL_URL": url, "ORRERY_KEY": server.key}
    for command in commands:
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=400)


@pytest.mark.timeout(900)
def test_javascript(server, tmp_path):
    for file in [HERE.parent / "sql/javascript/package.json", HERE / "regions.test.js"]:
        shutil.copy(file, tmp_path)
    run([["npm", "install", "--no-audit", "--no-fund"], ["node", "--test"]], server, tmp_path, server.ready["sql"])


@pytest.mark.timeout(900)
def test_java(server, tmp_path):
    (sources := tmp_path / "src/test/java").mkdir(parents=True)
    shutil.copy(HERE / "RegionsTest.java", sources)
    shutil.copy(HERE.parent / "sql/java/pom.xml", tmp_path)
    trust = ["-keystore", tmp_path / "trusted", "-storepass", "changeit", "-file", server.certificate]
    options = f"-Djavax.net.ssl.trustStore={tmp_path / 'trusted'} -Djavax.net.ssl.trustStorePassword=changeit"
    commands = [["keytool", "-importcert", "-noprompt", *trust], ["mvn", "-B", "-q", "test", f"-DargLine={options}"]]
    run(commands, server, tmp_path, f"https://localhost:{server.port('sql')}/")
