"""A data folder and a backup that an earlier build wrote can still be read.

`PYTHONPATH=tests .venv/bin/python -m safety.test_kept_folder` writes them again. Once a format has been released, keep
its archive and add another: this test failing then means that users could not open their data.
"""

import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import Server

from .clients import Account, connect, create_containers, orrery, own

KEPT = Path(__file__).with_name("kept")
IN_FILES = {"a": Account(1, "in tables and index runs"), "b": Account(-2, "é")}
IN_JOURNAL = {"c": Account(3, "only in the journal")}


@pytest.mark.parametrize("archive", sorted(KEPT.glob("*.tar.gz")), ids=lambda path: path.name)
@pytest.mark.parametrize("source", ["folder", "backup"])
def test_what_was_kept_reads_the_same(tmp_path, archive, source):
    server = Server(tmp_path)
    shutil.unpack_archive(archive, tmp_path / "kept")
    if source == "folder":
        (tmp_path / "kept/data").rename(server.data)
    else:
        orrery("restore", tmp_path / "kept/backup", "--data", server.data)
    assert "21 items (3 edges) in 6 containers" in orrery("check", "--data", server.data)
    with connect(server.start()) as clients:
        for api, client in clients.items():
            assert client.read(own(api)) == IN_FILES | IN_JOURNAL
            client.insert(own(api), {"d": Account(4, "new")})
    server.finish()


def write_archive(folder):
    server = Server(folder).start()
    with connect(server) as clients:
        create_containers(clients)
        for api, client in clients.items():
            client.insert(own(api), IN_FILES)
    orrery("compact", server=server)
    with connect(server.crash_and_restart()) as clients:
        for api, client in clients.items():
            client.insert(own(api), IN_JOURNAL)
    orrery("backup", folder / "backup", server=server)
    server.kill()

    def anonymous(member):
        return member.replace(uname="", gname="", uid=0, gid=0, mtime=0, deep=False)

    KEPT.mkdir(exist_ok=True)
    with tarfile.open(KEPT / f"format-{(server.data / 'FORMAT').read_text().strip()}.tar.gz", "w:gz") as archive:
        for name in ["backup", "data/FORMAT", "data/ACKNOWLEDGED", "data/store", "data/runs"]:
            archive.add(folder / name, name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "server").mkdir()
        write_archive(Path(scratch) / "server")
