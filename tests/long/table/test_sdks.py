"""The JavaScript, Java and Go SDKs, each with tests in its own language. Needs npm, Maven and Go."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

COMMANDS = {
    "javascript": [["npm", "install", "--no-audit", "--no-fund"], ["node", "--test"]],
    "java": [["mvn", "--batch-mode", "--quiet", "test"]],
    "go": [["go", "test", "-count=1", "."]],
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("language", COMMANDS)
def test_sdk(server, tmp_path, language):
    folder = shutil.copytree(Path(__file__).parent / language, tmp_path / language)
    environment = os.environ | {"ORRERY_TABLE_CONNECTION": server.ready["table"]}
    for command in COMMANDS[language]:
        subprocess.run(command, cwd=folder, env=environment, check=True)
