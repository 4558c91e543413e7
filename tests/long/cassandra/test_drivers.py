"""The Java and Go drivers, each with tests in its own language. Needs Maven and Go."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

COMMANDS = {"java": ["mvn", "--batch-mode", "--quiet", "test"], "go": ["go", "test", "-count=1", "."]}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("language", COMMANDS)
def test_driver(server, forward, tmp_path, language):
    folder = shutil.copytree(Path(__file__).parent / language, tmp_path / language)
    settings = {
        "CQL_PORT": str(server.port("cassandra")),
        "CQL_FORWARDED_PORT": str(forward(server.port("cassandra")).port),
        "CQL_PASSWORD": server.key,
        "CQL_CERTIFICATE": server.certificate,
    }
    subprocess.run(COMMANDS[language], cwd=folder, env=os.environ | settings, check=True)
