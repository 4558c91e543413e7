"""A throw-away PostgreSQL on loopback."""

import atexit
import contextlib
import fcntl
import functools
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .ports import PATIENCE_SECONDS, free_port

INSTALLED = Path(sys.prefix) / "postgres"
ENGINE = os.environ.get("ORRERY_TEST_ENGINE", "embedded")
IS_ROOT = os.geteuid() == 0


def find_programs():
    """PostgreSQL 15 comes first: it is the oldest that the engine takes, and the one that the API follows."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: path.parent.name != "15")
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    return next((path for path in [INSTALLED / "bin", *debian, *on_path] if (path / "initdb").exists()), None)


def install():
    if IS_ROOT and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        quietly = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "install", "-qq", "--yes", "postgresql"], check=True, env=quietly)
    elif shutil.which("micromamba"):
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", INSTALLED, "-c", "conda-forge", "postgresql=15"], check=True
        )
    else:
        raise RuntimeError("install PostgreSQL 15 or later, or name the folder of its programs in ORRERY_POSTGRES_BIN")


@functools.cache
def programs():
    if chosen := os.environ.get("ORRERY_POSTGRES_BIN"):
        return Path(chosen)
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not find_programs():
            install()
    return find_programs()


def program(name):
    return programs() / name


class Postgres:
    """Starts at once. Anyone may sign in as `postgres`, and nothing is synced unless `settings` turn fsync on."""

    def __init__(self, settings=None, primary=None):
        # PostgreSQL refuses to run as root, and nobody else may enter pytest's folders.
        nobody = pwd.getpwnam("nobody")
        self.owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if IS_ROOT else {}
        self.folder = Path(tempfile.mkdtemp(prefix="orrery-postgres-"))
        self.give(self.folder)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        self.launch = {"cwd": self.folder, "env": inherited | {"HOME": str(self.folder)}} | self.owner
        self.data, self.port, self.process = self.folder / "data", free_port(), None
        self.names = (f"test{number}" for number in itertools.count())
        defaults = {"fsync": "off", "max_connections": 300, "shared_buffers": "64MB"}
        self.settings = defaults | (settings or {})
        if primary:
            self.run("pg_basebackup", "-D", self.data, "-d", primary.url(), "-R", "--checkpoint=fast", "--no-sync")
        else:
            self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def version(self):
        """The major version."""
        return int((self.data / "PG_VERSION").read_text())

    @property
    def output(self):
        return (self.folder / "output.log").read_text()

    def give(self, path):
        """Makes a file the server's own."""
        if self.owner:
            os.chown(path, self.owner["user"], self.owner["group"])

    def run(self, name, *arguments):
        done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **self.launch)
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def sql(self, text, url=None):
        """What psql prints: a line for each row, with | between the columns."""
        return self.run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url or self.url(), "-c", text).strip()

    def create_database(self):
        """Returns its URL."""
        name = next(self.names)
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = self.settings | {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        command = [program("postgres"), "-D", self.data, *(f"--{name}={value}" for name, value in settings.items())]
        deadline = time.monotonic() + PATIENCE_SECONDS
        with open(self.folder / "output.log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.launch)
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
            with contextlib.suppress(RuntimeError):
                self.sql("SELECT")
                return self
        raise RuntimeError(f"PostgreSQL did not start:\n{self.output[-2000:]}")

    def stop(self):
        """Ends all sessions, and shuts down cleanly."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        """Ends all its processes on the spot, so that the next start recovers as after a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE_SECONDS)

    def standby(self):
        """A streaming standby, for the caller to close."""
        return Postgres(self.settings, primary=self)

    def promote(self):
        self.sql("SELECT pg_promote()")

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


class Citus(Postgres):
    """A coordinator with two `workers`. Citus must be installed beside PostgreSQL's programs."""

    def __init__(self):
        settings = {"shared_preload_libraries": "citus", "citus.enable_statistics_collection": "off"}
        settings |= {"wal_level": "logical", "max_worker_processes": 64}
        super().__init__(settings)
        self.workers = [Postgres(settings) for _ in range(2)]

    def create_database(self):
        for server in [*self.workers, self]:
            url = Postgres.create_database(server)
            server.sql("CREATE EXTENSION citus", url)
        self.sql(f"SELECT citus_set_coordinator_host('127.0.0.1', {self.port})", url)
        for worker in self.workers:
            self.sql(f"SELECT citus_add_node('127.0.0.1', {worker.port})", url)
        return url

    def close(self):
        for server in [*self.workers, self]:
            Postgres.close(server)


@functools.cache
def shared():
    """One PostgreSQL for the whole run."""
    postgres = Citus() if ENGINE == "citus" else Postgres()
    atexit.register(postgres.close)
    return postgres


@functools.cache
def database_for(folder):
    """The database that stands in for a data folder."""
    return shared().create_database()
