"""The JDBC driver, with tests in Java. Needs Maven."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.timeout(900)
def test_jdbc(server, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "java", tmp_path / "java")
    url = f"jdbc:postgresql://127.0.0.1:{server.port('postgres')}/citus?sslmode=require"
    settings = {"JDBC_URL": url, "JDBC_PASSWORD": server.key}
    subprocess.run(["mvn", "--batch-mode", "--quiet", "test"], cwd=folder, env=os.environ | settings, check=True)
