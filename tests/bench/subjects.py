"""The filesystems that are measured, and the disk image under each."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 900


def run(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS
    ).stdout.strip()


@contextmanager
def ext4_device(image: Path, files: int) -> Iterator[str]:
    """A fresh loop device. Direct I/O keeps the host's page cache from warming cold reads."""
    run("fallocate", "--length", str(2**31 + files * 8192), image)
    options = "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
    run("mkfs.ext4", "-q", "-N", str(2 * files + 10_000), "-E", options, image)
    device = run("losetup", "--find", "--show", "--direct-io=on", image)
    try:
        yield device
    finally:
        run("losetup", "--detach", device)
        image.unlink()


@dataclass
class Subject:
    """A filesystem on `device`: a FUSE daemon, or ext4 itself if there is no `command`."""

    device: str
    disk: Path
    tree: Path
    command: list[str | Path]
    peak_anon_kib: int = 0

    @contextmanager
    def mounted_cold(self) -> Iterator[None]:
        """Mounting afresh empties this filesystem's caches and no others."""
        run("mount", self.device, self.disk)
        try:
            self.tree.mkdir(exist_ok=True)
            if self.command:
                with self._daemon():
                    yield
            else:
                yield
        finally:
            run("umount", self.disk)

    @contextmanager
    def _daemon(self) -> Iterator[None]:
        daemon = subprocess.Popen(self.command)
        watcher = threading.Thread(target=self._watch_memory, args=(daemon,))
        watcher.start()
        try:
            deadline = time.monotonic() + 60
            while not self.tree.is_mount():
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.command[0]} did not mount")
                time.sleep(0.02)
            try:
                yield
            finally:
                run("fusermount3", "-uz", self.tree)
            if daemon.wait(TIMEOUT_SECONDS) != 0:
                raise RuntimeError(f"{self.command[0]} exited with {daemon.returncode}")
        finally:
            daemon.kill()
            watcher.join()

    def _watch_memory(self, daemon: subprocess.Popen[bytes]) -> None:
        """The kernel keeps no peak of anonymous memory, so it is sampled."""
        while daemon.poll() is None:
            try:
                status = Path(f"/proc/{daemon.pid}/status").read_text()
            except OSError:
                return
            for line in status.splitlines():
                if line.startswith("RssAnon:"):
                    self.peak_anon_kib = max(self.peak_anon_kib, int(line.split()[1]))
            time.sleep(0.05)
