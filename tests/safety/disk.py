"""A disk that can lose its power, or fail. `disk.c` records what the server has synced."""

import contextlib
import shutil
import subprocess
from pathlib import Path

PAGE_BYTES = 4096


def build_library(folder):
    library = folder / "disk.so"
    source = Path(__file__).with_name("disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o", library, source], check=True)
    return library


def content(path):
    return path.read_bytes() if path and path.exists() else b""


class Disk:
    """Watches the data folder of a server that has not been started yet."""

    def __init__(self, server, library):
        self.data, self.shadow = server.data.resolve(), server.folder / "shadow"
        server.env |= {"LD_PRELOAD": str(library), "DISK_DATA": str(self.data), "DISK_SHADOW": str(self.shadow)}
        self.data.mkdir(mode=0o700, exist_ok=True)
        self.sync_everything()

    def sync_everything(self):
        shutil.rmtree(self.shadow, ignore_errors=True)
        self.shadow.mkdir()
        for path in [self.data, *self.data.rglob("*")]:
            inode = path.stat().st_ino
            if path.is_dir():
                lines = [f"{inode} {is_folder:d} {name}\n" for inode, is_folder, name in self.live_entries(path)]
                (self.shadow / f"{inode}.list").write_text("".join(lines))
            else:
                (self.shadow / f"{inode}.pin").hardlink_to(path)
                shutil.copyfile(path, self.shadow / f"{inode}.synced")

    @contextlib.contextmanager
    def failing(self, call):
        """Makes every `write`, or every `fsync`, fail."""
        (self.shadow / f"fail-{call}").touch()
        try:
            yield
        finally:
            (self.shadow / f"fail-{call}").unlink()

    def lose_power(self, random, luck):
        """Call it after a kill. Each page, length and folder that was not synced survives with the chance `luck`."""
        survivor = self.data.with_name("survivor")
        self.recover_folder(self.data.stat().st_ino, self.data, survivor, lambda: random.random() < luck)
        shutil.rmtree(self.data)
        survivor.rename(self.data)
        self.sync_everything()

    def live_entries(self, folder):
        return [(path.stat().st_ino, path.is_dir(), path.name) for path in folder.iterdir()]

    def recover_folder(self, inode, live, target, survives):
        lines = [line.split(" ", 2) for line in content(self.shadow / f"{inode}.list").decode().splitlines()]
        synced = [(int(inode), is_folder == "1", name) for inode, is_folder, name in lines]
        target.mkdir(mode=0o700)
        for inode, is_folder, name in self.live_entries(live) if live.exists() and survives() else synced:
            if is_folder:
                self.recover_folder(inode, live / name, target / name, survives)
            else:
                (target / name).write_bytes(self.recover_file(inode, live / name, survives))

    def recover_file(self, inode, live, survives):
        pin = self.shadow / f"{inode}.pin"
        synced, latest = content(self.shadow / f"{inode}.synced"), content(pin if pin.exists() else live)
        if synced == latest:
            return synced
        length = len(latest if survives() else synced)
        recovered = bytearray(synced[:length].ljust(length, b"\0"))
        for start in range(0, min(length, len(latest)), PAGE_BYTES):
            page = latest[start : min(start + PAGE_BYTES, length)]
            if page != recovered[start : start + len(page)] and survives():
                recovered[start : start + len(page)] = page
        return recovered
