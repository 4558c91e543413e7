"""The files that only the command reads. Each input takes a process, which must end with a result or an error."""

import json
import shutil
import struct
import tarfile

import lz4.block
import xxhash

from harness import Server

from ..clients import orrery
from ..test_kept_folder import KEPT
from .common import ITEM, target
from .console import CSV_FILES, JSON_FILES

MAGIC = b"Orrery backup 1\n"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def unpack_backup(file):
    """The records of a backup of one block, as (letter, payload)."""
    rest, records = lz4.block.decompress(file[len(MAGIC) + 12 :]), []
    while rest:
        end = next(at for at in range(1, 11) if rest[at] < 128) + 1
        length = sum((byte & 127) << 7 * place for place, byte in enumerate(rest[1:end]))
        records.append((rest[:1], rest[end : end + length]))
        rest = rest[end + length :]
    return records


def pack_backup(records):
    block = lz4.block.compress(b"".join(letter + varint(len(payload)) + payload for letter, payload in records))
    return MAGIC + struct.pack(">IQ", len(block), xxhash.xxh3_64_intdigest(block)) + block


@target
def backup_files(server, chance):
    """Most get right checksums, to reach what lies behind those."""
    with tarfile.open(max(KEPT.glob("*.tar.gz"))) as archive:
        sound = archive.extractfile("backup").read()
    records, file, restored = unpack_backup(sound), server.folder / "backup", server.folder / "restored"
    header = json.loads(records[0][1])

    def make():
        damaged, at, kind = list(records), chance.randrange(1, len(records)), chance.random()
        if kind < 0.1:
            return chance.bytes([sound])
        if kind < 0.4:
            damaged[0] = b"H", json.dumps(chance.tree([header])).encode()
        elif kind < 0.5:
            damaged[at : at + chance.randrange(2)] = chance.sample(records, chance.randrange(2))
        else:
            damaged[at] = records[at][0], chance.bytes([records[at][1]])
        return pack_backup(damaged)

    def send(content):
        file.write_bytes(content)
        shutil.rmtree(restored, ignore_errors=True)
        output = orrery("restore", file, "--data", restored, succeeds=None)
        if "Restored" in output:
            output += orrery("check", "--data", restored, succeeds=None)
        assert "panicked" not in output

    yield make, send


@target
def import_files(server, chance):
    nodes = b"~id,~label,code:string,runways:int,lat:double\n1,airport,ATL,5,33.6\n2,airport,ANC,3,61.2\n"
    edges = b"~id,~from,~to,~label,dist:int\n3,1,2,route,809\n4,2,1,route,809\n"
    file = server.folder / "input"

    def send(content):
        file.write_bytes(content)
        assert "panicked" not in orrery("import", file, "d/c", server=server, succeeds=None)

    send(nodes)
    yield lambda: chance.bytes(chance.choice([[nodes, edges], CSV_FILES, JSON_FILES])), send


@target
def declaration_files(server, chance):
    container = {
        "id": "c",
        "partitionKey": ["/pk", "/name"],
        "defaultTtl": -1,
        "maxThroughput": 1000,
        "items": [ITEM],
        "storedProcedures": [{"id": "s", "body": "function () {}"}],
    }
    declaration = {"databases": [{"id": "d", "throughput": 400, "containers": [container]}]}
    file, folder = server.folder / "init.json", server.folder / "seeded"
    folder.mkdir()

    def send(declaration):
        file.write_text(json.dumps(declaration))
        seeded = Server(folder, "--ephemeral", "--quiet", "--init", file)
        try:
            seeded.start()
        except RuntimeError:
            assert seeded.process.returncode == 1 and "panicked" not in seeded.output
        else:
            seeded.finish()
        (folder / "output.log").unlink()

    yield lambda: chance.tree([declaration]), send
