"""Other drivers, each with tests in its own language. Needs npm, Maven, Cargo and OpenSSL's headers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = {
    "javascript": [["npm", "install", "--no-audit", "--no-fund"], ["node", "--test"]],
    "java": [["mvn", "--batch-mode", "--quiet", "test"]],
    "rust": [["cargo", "run", "--quiet"]],
    "python-3.4": [
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "--quiet", "--no-deps", "-r", "requirements.txt"],
        ["venv/bin/python", "check.py"],
    ],
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("driver", COMMANDS)
def test_driver(server, tmp_path, driver):
    folder = shutil.copytree(Path(__file__).parent / driver, tmp_path / driver)
    environment = os.environ | {"ORRERY_GREMLIN_PORT": str(server.port("gremlin")), "ORRERY_GREMLIN_KEY": server.key}
    for command in COMMANDS[driver]:
        subprocess.run(command, cwd=folder, env=environment, check=True)
