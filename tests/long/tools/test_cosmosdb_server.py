"""The tools against a server that is not Orrery. It needs Node.js, and installs @vercel/cosmosdb-server with npm."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import EMULATOR_KEY, free_port
from tools.commands import Account, by_id, json_lines

ITEMS = [{"id": str(n), "group": f"é{n % 7}", "n": n + 0.5} for n in range(5200)]


@pytest.fixture(scope="module")
def peer():
    folder = Path(os.environ.get("ORRERY_PEERS", "target/peers")) / "cosmosdb-server"
    program = folder / "node_modules/@vercel/cosmosdb-server/lib/cli.js"
    if not program.exists():
        subprocess.run(["npm", "install", "--prefix", folder, "@vercel/cosmosdb-server@1.0.1"], check=True)
    port = free_port()
    command = ["node", program, "--no-ssl", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert b"Ready" in process.stdout.readline()
            yield Account(f"http://127.0.0.1:{port}/", EMULATOR_KEY)
        finally:
            process.kill()


def test_import_export_and_a_copy_each_way(peer, server, tmp_path):
    orrery = Account(server.ready["sql"], server.key)
    peer("import", json_lines(tmp_path / "in.jsonl", ITEMS), "theirs/items", "--partition-key", "/group")
    peer.rest.expect("POST", "dbs/theirs/colls/items/udfs", {"id": "twice", "body": "function (n) { return 2 * n; }"})
    assert by_id(json.loads(peer("export", "theirs/items", "--format", "json").stdout)) == by_id(ITEMS)

    assert "the same on both sides" in orrery("copy", "--from", peer.connection, cwd=tmp_path).stdout
    assert by_id(orrery.items("theirs/items")) == by_id(ITEMS)
    assert orrery.rest.query("dbs/theirs/colls/items", "SELECT VALUE udf.twice(c.n) FROM c WHERE c.id = '1'") == [3]

    orrery("import", json_lines(tmp_path / "in.jsonl", ITEMS[:300]), "ours/items", "--partition-key", "/group")
    assert "the same on both sides" in peer("copy", "--from", orrery.connection, "--only", "ours", cwd=tmp_path).stdout
    assert by_id(peer.items("ours/items")) == by_id(ITEMS[:300])
