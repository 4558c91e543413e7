"""mongosh, Mongoose, and the Node.js and Java drivers, each with tests in its own language. Needs npm and Maven."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

COMMANDS = {
    "javascript": [["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], ["node", "--test"]],
    "java": [["mvn", "--batch-mode", "--quiet", "test"]],
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("language", COMMANDS)
def test_driver(server, tmp_path, language):
    folder = shutil.copytree(Path(__file__).parent / language, tmp_path / language)
    for command in COMMANDS[language]:
        subprocess.run(command, cwd=folder, env=os.environ | {"ORRERY_MONGO_URI": server.ready["mongo"]}, check=True)
