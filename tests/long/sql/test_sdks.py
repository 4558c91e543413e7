"""The JavaScript and Java SDKs, each with tests in its own language. Needs npm and Maven."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def run(language, commands, server, folder, url):
    shutil.copytree(Path(__file__).parent / language, folder, dirs_exist_ok=True)
    environment = os.environ | {"ORRERY_SQL_URL": url, "ORRERY_KEY": server.key}
    for command in commands:
        subprocess.run(command, cwd=folder, env=environment, check=True)


@pytest.mark.timeout(900)
def test_javascript(server, tmp_path):
    commands = [["npm", "install", "--no-audit", "--no-fund"], ["node", "--test"]]
    run("javascript", commands, server, tmp_path, server.ready["sql"])


@pytest.mark.timeout(900)
def test_java(server, forward, tmp_path):
    """It goes through a forwarded port, which Direct mode must then be told of too."""
    trust = ["-keystore", tmp_path / "trusted", "-storepass", "changeit", "-file", server.certificate]
    options = f"-Djavax.net.ssl.trustStore={tmp_path / 'trusted'} -Djavax.net.ssl.trustStorePassword=changeit"
    commands = [["keytool", "-importcert", "-noprompt", *trust], ["mvn", "-B", "-q", "test", f"-DargLine={options}"]]
    run("java", commands, server, tmp_path, f"https://localhost:{forward(server.port('sql')).port}/")
