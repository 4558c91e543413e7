"""An `orrery serve` process."""

import base64
import json
import os
import re
import subprocess
import time
from pathlib import Path

from .ports import PATIENCE_SECONDS
from .postgres import ENGINE, database_for

# Microsoft publishes these for its Cosmos DB emulator and for Azurite.
EMULATOR_KEY = "C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw=="
AZURITE_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
WRONG_KEY = base64.b64encode(b"wrong" * 12).decode()

APIS = ["sql", "mongo", "cassandra", "gremlin", "table", "postgres"]


def binary():
    return Path(os.environ.get("ORRERY_BINARY") or Path(__file__).parents[2] / "target/debug/orrery").absolute()


class Server:
    """A server on free ports, with its data in `folder` unless `flags` hold --ephemeral.

    `ready` is the ready file: `server.ready["mongo"]` is a URI, for example.
    With ORRERY_TEST_ENGINE=postgres or citus its data is in a database of its own, unless it is to be `embedded`.
    """

    host = "127.0.0.1"

    def __init__(self, folder, *flags, env=None, embedded=False):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.ready_file = self.folder / "ready.json"
        self.flags = [str(flag) for flag in flags]
        if ENGINE != "embedded" and not embedded and "--engine" not in self.flags:
            data = self.flags[self.flags.index("--data") + 1] if "--data" in self.flags else str(self.data)
            self.flags = [flag for flag in self.flags if flag != "--ephemeral"] + ["--engine", database_for(data)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ORRERY_")}
        self.env = inherited | {"XDG_STATE_HOME": str(self.folder.parent / "state")} | (env or {})
        self.process = None
        self.ready = {}

    @property
    def key(self):
        return self.ready["key"]

    @property
    def certificate(self):
        return self.ready["certificate"]

    @property
    def apis(self):
        return [api for api in APIS if api in self.ready]

    @property
    def output(self):
        """All that the server has printed."""
        return (self.folder / "output.log").read_text()

    def port(self, api):
        return int(re.findall(r":(\d+)(?:[/;?]|$)", self.ready[api])[-1])

    def command(self):
        storage = [] if {"--ephemeral", "--data"} & set(self.flags) else ["--data", self.data]
        earlier_ports = [f"--{api}-port={self.port(api)}" for api in self.apis if f"--{api}-port" not in self.flags]
        return [
            binary(),
            "serve",
            "--free-ports",
            "--ready-file",
            self.ready_file,
            *storage,
            *earlier_ports,
            *self.flags,
        ]

    def start(self):
        """Starts the server, on the ports that it had before if it has run already."""
        self.ready_file.unlink(missing_ok=True)
        with open(self.folder / "output.log", "a") as log:
            self.process = subprocess.Popen(self.command(), env=self.env, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.ready_file.exists():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.output}")
            time.sleep(0.01)
        self.ready = json.loads(self.ready_file.read_text())
        return self

    def kill(self):
        """kill -9"""
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.kill()

    def crash_and_restart(self):
        self.kill()
        return self.start()

    def finish(self):
        """Stops the server, and fails the test if it ever panicked or does not stop cleanly."""
        code = self.stop() if self.process.returncode is None else 0
        assert code == 0 and "panicked" not in self.output, f"exit code {code}\n{self.output}"
