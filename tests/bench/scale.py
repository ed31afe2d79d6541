#!/usr/bin/python3 -B
"""Measures how packfs holds up as a store grows.

"life" takes 100 million tiny files through all that a store meets, and prints each step as it
ends. "queue" creates and deletes 5 million. Needs root, for a loop device. PACKFS_BUILD names a
build directory to use as it is.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from subjects import (
    PACKFS,
    TIMEOUT_SECONDS,
    Disk,
    anon_kib,
    apparent_bytes,
    build,
    client,
    client_command,
    fresh_disk,
    import_events,
    metadata_bytes,
    packfs_on,
    require,
    run,
    timed,
)

FULL_SIZE = {"life": 100_000_000, "queue": 5_000_000}
ONE_DIRECTORY = 10**9
RANDOM_READS = 20_000
DISK_BYTES_A_FILE = 400


def wait_until_healthy(tree: Path) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while subprocess.run([PACKFS, "status", tree], capture_output=True, check=False).returncode:
        require(time.monotonic() < deadline, "the store to become healthy")
        time.sleep(0.5)


@dataclass
class Life:
    """Each step starts with cold caches. A step that fails is reported, and the next one runs."""

    disk: Disk
    files: int
    data: str
    failed: bool = False

    @property
    def store(self) -> Path:
        return self.disk.path / "store"

    def run(self) -> None:
        print("| step | seconds | files/s | peak anonymous MiB | bytes a file | but containers |")
        print("| --- " * 6 + "|", flush=True)
        files, data, changed = self.files, self.data, max(self.files // 100, 1)
        self.unmounted("import", lambda: import_events(self.store, data=data, files=files))
        self.mount("mount")
        self.read("random reads")
        self.mounted(
            "1% churn, and a flush",
            changed,
            lambda tree: (
                client("churn", tree, data=data, files=files, picks=changed),
                run(PACKFS, "flush", tree),
            ),
        )
        self.mounted("snapshot", 0, lambda tree: run(PACKFS, "snapshot", "create", tree, "kept"))
        self.mounted("compact", files, lambda tree: run(PACKFS, "compact", tree))
        self.mounted("check", files, lambda tree: run(PACKFS, "check", tree))
        with self.disk.mounted_cold():
            shutil.rmtree(self.store / "index")
        self.mounted("index rebuild, once mounted", files, wait_until_healthy)
        self.mount("mount again")
        self.read("random reads again")

    def read(self, step: str) -> None:
        options = {"data": self.data, "files": self.files, "picks": RANDOM_READS}
        self.mounted(step, RANDOM_READS, lambda tree: client("pick", tree, **options))

    def unmounted(self, step: str, work: Callable[[], int]) -> None:
        def measure() -> tuple[float, int]:
            with self.disk.mounted_cold():
                started = time.monotonic()
                peak_kib = work()
                return time.monotonic() - started, peak_kib

        self.report(step, self.files, measure)

    def mounted(self, step: str, files: int, work: Callable[[Path], object]) -> None:
        def measure() -> tuple[float, int]:
            subject = packfs_on(self.disk)
            with subject.mounted_cold() as tree:
                seconds = timed(lambda: work(tree))
            return seconds, subject.peak_anon_kib

        self.report(step, files, measure)

    def mount(self, step: str) -> None:
        """Until it answers a first call."""

        def measure() -> tuple[float, int]:
            subject = packfs_on(self.disk)
            with subject.mounted_cold() as tree:
                seconds = subject.mount_seconds + timed((tree / "batch-00000").stat)
                return seconds, max(subject.peak_anon_kib, anon_kib(subject.pid))

        self.report(step, 0, measure)

    def report(self, step: str, files: int, measure: Callable[[], tuple[float, int]]) -> None:
        try:
            seconds, peak_kib = measure()
        except (RuntimeError, OSError, subprocess.SubprocessError) as error:
            print(f"| {step} | failed: {error} | | | | |", flush=True)
            self.failed = True
            return
        with self.disk.mounted_cold():
            sizes = apparent_bytes(self.store), metadata_bytes(self.store)
        cells = [step, f"{seconds:,.2f}", f"{files / seconds:,.0f}" if files else ""]
        cells += [f"{peak_kib / 1024:,.0f}", *(f"{each / self.files:.1f}" for each in sizes)]
        print("|", " | ".join(cells), "|", flush=True)


def queue(disk: Disk, files: int) -> None:
    """Files come and go with 1,000 alive. Prints the most that each fifth of the time saw."""
    subject = packfs_on(disk, "keep=30s,keep-feed=30s")
    samples = []
    with subject.mounted_cold() as tree:
        command = client_command("queue", tree, files=files, per_directory=ONE_DIRECTORY)
        with subprocess.Popen(command) as worker:
            time.sleep(2)
            while worker.poll() is None:
                samples.append(
                    (
                        anon_kib(subject.pid) / 1024,
                        len(os.listdir(f"/proc/{subject.pid}/fd")),
                        index_kib(tree),
                        timed(lambda: os.listdir(tree / "batch-00000")) * 1000,
                    )
                )
                time.sleep(1)
        require(worker.returncode == 0 and len(list(tree.glob("*/*"))) == 1000, "1,000 files left")
    print("| fifth | daemon, MiB | descriptors | index, KiB | listing, ms (median) |")
    print("| --- " * 5 + "|")
    for fifth in range(5):
        part = samples[len(samples) * fifth // 5 : len(samples) * (fifth + 1) // 5]
        *levels, listing = zip(*part, strict=True)
        cells = [fifth + 1, *map(max, levels), statistics.median(listing)]
        print("|", " | ".join(f"{each:,.0f}" for each in cells), "|")


def index_kib(tree: Path) -> float:
    return float(json.loads(run(PACKFS, "status", tree, "--json"))["space"]["index_bytes"]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=FULL_SIZE)
    parser.add_argument("--files", type=int, help="instead of the full size")
    parser.add_argument("--data", choices=["tiny", "tiny-hex"], default="tiny", help="for life")
    parser.add_argument("--directory", default="/var/tmp", help="where the disk image goes")
    arguments = parser.parse_args()
    files = arguments.files or FULL_SIZE[arguments.scenario]
    build()
    with fresh_disk(arguments.directory, max(16, files * DISK_BYTES_A_FILE >> 30), 100_000) as disk:
        if arguments.scenario == "queue":
            queue(disk, files)
            return
        life = Life(disk, files, arguments.data)
        life.run()
    raise SystemExit(life.failed)


if __name__ == "__main__":
    main()
