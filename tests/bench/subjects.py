"""A filesystem that is measured, the disk image under it, and the client that works on it."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# A build directory with the target "benchmarks", to use as it is.
PREBUILT = os.environ.get("PACKFS_BUILD")
BUILD = Path(PREBUILT or ROOT / "build").resolve()
PACKFS = Path(os.environ.get("PACKFS", BUILD / "packfs")).resolve()
CLIENT = BUILD / "tests/bench/bench_client"
TIMEOUT_SECONDS = 3600
ZSTD_LEVEL = 3  # packfs's default, which the peers are given too

Command = list[str | Path]


def run(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS
    ).stdout.strip()


def timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def require(holds: bool, what: str) -> None:
    if not holds:
        raise RuntimeError(f"expected {what}")


def bytes_in(directory: Path) -> int:
    return int(run("du", "--summarize", "--block-size=1", directory).split()[0])


def apparent_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def metadata_bytes(store: Path) -> int:
    return apparent_bytes(store) - apparent_bytes(store / "containers")


def mksquashfs(tree: Path, image: Path) -> None:
    compression = ("-comp", "zstd", "-Xcompression-level", str(ZSTD_LEVEL))
    run("mksquashfs", tree, image, *compression, "-noappend", "-quiet", "-no-progress")


def build() -> None:
    """Makes sure of root and of the programs."""
    if os.geteuid() != 0:
        raise SystemExit("run this as root: it mounts a disk image")
    if PREBUILT:
        return
    run(ROOT / "tools/install-packages", "build", "test")
    run(ROOT / "tools/build", "build", "benchmarks", "-DPACKFS_TESTS=ON")


class Timing(NamedTuple):
    files: float
    seconds: float
    tail_seconds: float

    @property
    def rate(self) -> float:
        return self.files / self.seconds


def client_command(work: str, directory: str | Path, **options: object) -> Command:
    return [CLIENT, work, directory, *(f"{name}={value}" for name, value in options.items())]


def client(work: str, directory: Path, **options: object) -> Timing:
    return Timing(*map(float, run(*client_command(work, directory, **options)).split()))


def anon_kib(pid: int) -> int:
    """With the memory that a keeper shares with its worker, and with all of the worker's own."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon:", "RssShmem:")))
    return own + sum(anon_kib(int(child)) for child in children)


def run_watched(*command: str | Path, stdin: IO[bytes] | None = None) -> int:
    """Returns the most anonymous memory that it was seen to hold, in KiB."""
    peak = 0
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            peak = max(peak, anon_kib(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    require(process.returncode == 0, f"{' '.join(map(str, command))} to succeed")
    return peak


def import_events(store: Path, *words: str, program: Path = PACKFS, **options: object) -> int:
    """Imports from a pipe, and returns what run_watched does."""
    making = client_command("write-tar", "-", **options)
    with subprocess.Popen(making, stdout=subprocess.PIPE) as maker:
        peak = run_watched(program, "import", "-", store, *words, stdin=maker.stdout)
    require(maker.returncode == 0, "the whole tar to be taken")
    return peak


class Disk(NamedTuple):
    device: str
    path: Path  # where it gets mounted

    @contextmanager
    def mounted_cold(self) -> Iterator[Path]:
        """Mounting afresh empties this filesystem's caches and no others."""
        run("mount", self.device, self.path)
        try:
            yield self.path
        finally:
            run("umount", self.path)


@contextmanager
def fresh_disk(directory: str, gib: int, inodes: int) -> Iterator[Disk]:
    """ext4 on a loop device. Direct I/O keeps the host's page cache from warming cold reads."""
    with tempfile.TemporaryDirectory(dir=directory) as work:
        image, path = Path(work, "image"), Path(work, "disk")
        path.mkdir()
        run("fallocate", "--length", f"{gib}G", image)
        options = "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
        run("mkfs.ext4", "-q", "-N", str(inodes + 10_000), "-E", options, image)
        device = run("losetup", "--find", "--show", "--direct-io=on", image)
        try:
            yield Disk(device, path)
        finally:
            run("losetup", "--detach", device)


@dataclass
class Subject:
    """What `command` mounts at `tree`, from files on `disk`. With no command, ext4 itself."""

    disk: Disk
    tree: Path
    command: Command
    pid: int = 0
    mount_seconds: float = 0
    peak_anon_kib: int = 0

    @contextmanager
    def mounted_cold(self) -> Iterator[Path]:
        with self.disk.mounted_cold():
            self.tree.mkdir(exist_ok=True)
            if self.command:
                with self._daemon():
                    yield self.tree
            else:
                yield self.tree

    @contextmanager
    def _daemon(self) -> Iterator[None]:
        started = time.monotonic()
        daemon = subprocess.Popen(self.command)
        self.pid = daemon.pid
        watcher = threading.Thread(target=self._watch_memory, args=(daemon,))
        watcher.start()
        try:
            while not self.tree.is_mount():
                if daemon.poll() or time.monotonic() - started > TIMEOUT_SECONDS:
                    raise RuntimeError(f"{self.command[0]} did not mount")
                time.sleep(0.01)
            self.mount_seconds = time.monotonic() - started
            try:
                yield
            finally:
                run("umount", "--lazy", self.tree)
            if daemon.wait(TIMEOUT_SECONDS) != 0:
                raise RuntimeError(f"{self.command[0]} exited with {daemon.returncode}")
        finally:
            daemon.terminate()
            watcher.join()

    def _watch_memory(self, daemon: subprocess.Popen[bytes]) -> None:
        """The kernel keeps no peak of anonymous memory, so it is sampled."""
        while daemon.poll() is None:
            held = anon_kib(daemon.pid)
            self.peak_anon_kib = max(self.peak_anon_kib, held)
            time.sleep(0.1)


def packfs_on(
    disk: Disk, options: str = "rw", store: str = "store", program: Path = PACKFS
) -> Subject:
    tree = disk.path.with_name("tree")
    quiet = f"log-level=warning,{options}"
    return Subject(disk, tree, [program, "mount", disk.path / store, tree, "-f", "-o", quiet])


def ext4_on(disk: Disk) -> Subject:
    return Subject(disk, disk.path / "plain", [])
