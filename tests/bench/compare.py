#!/usr/bin/python3 -B
"""Runs the same workloads on packfs and its peers, and prints medians and ratios as Markdown.

Needs root, for loop devices, and micromamba. It builds and installs the rest.
PACKFS_BUILD names a build directory to use as it is.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from peers import IMAGE, PEERS, PROGRAMS, RELEASE, Peer, add_release, install_peers
from report import STEAL, Figures, Runs, draw_chart, print_tables
from subjects import (
    Command,
    Disk,
    Subject,
    Timing,
    build,
    bytes_in,
    client,
    client_command,
    fresh_disk,
    mksquashfs,
    require,
    run,
    timed,
)

DATA = ["events", "ordered events", "Linux source", "incompressible", "large file"]
LARGE_MIB = 4096
FSYNC_SECONDS = 3
INODE_BYTES = 256


@dataclass(frozen=True)
class Files:
    data: str
    count: int
    scratch: Path  # in memory

    def client(self, work: str, tree: Path, **options: object) -> Timing:
        return client(work, tree, data=self.data, files=self.count, **options)

    def rate(self, *command: str | Path) -> float:
        """Leaves what the command prints in the scratch file "out". The caller checks its work."""
        with (self.scratch / "out").open("w") as out:
            return self.count / timed(lambda: subprocess.run(command, stdout=out, check=False))

    def tar(self, tree: Path) -> float:
        rate = self.rate("tar", "--warning=no-file-changed", "-cf", "-", "-C", tree, ".")
        command: Command = client_command("verify-tar", ".", data=self.data, files=self.count)
        with (self.scratch / "out").open() as out:
            subprocess.run(command, stdin=out, check=True)
        return rate

    def grep(self, tree: Path) -> float:
        rate = self.rate("grep", "-rlF", "]}", tree)
        found = (self.scratch / "out").read_text().count("\n")
        require(found == self.count, "grep to find the end of every event")
        return rate

    def duckdb(self, tree: Path) -> float:
        offline = "set autoinstall_known_extensions = false"
        query = f"select count(distinct sequence) from read_json('{tree}/*/*.json')"
        rate = self.rate(PROGRAMS / "duckdb", "-csv", "-noheader", "-c", f"{offline}; {query}")
        require(int((self.scratch / "out").read_text()) == self.count, "DuckDB to see every event")
        return rate


@functools.cache
def squashed(files: Files, directory: Path) -> Path:
    image = directory / f"{Path(files.data).name}-{files.count}"
    files.client("create", files.scratch / "tree")
    mksquashfs(files.scratch / "tree", image)
    shutil.rmtree(files.scratch / "tree")
    return image


def used_bytes(disk: Disk) -> int:
    with disk.mounted_cold() as path:
        status = os.statvfs(path)
    inodes = status.f_files - status.f_ffree
    return (status.f_blocks - status.f_bfree) * status.f_frsize + inodes * INODE_BYTES


def fill(peer: Peer, subject: Subject, files: Files, images: Path) -> Figures:
    if peer.filled_by == "packfs":
        return {}
    figures = {}
    empty_bytes = used_bytes(subject.disk)
    if peer.filled_by:
        image = squashed(files, images)
        with subject.disk.mounted_cold() as path:
            shutil.copy(image, path / IMAGE)
    else:
        with subject.mounted_cold() as tree:
            created = files.client("create", tree)
            ended = time.monotonic()
        # Each puts off some work: ext4 its writeback, the others their compression.
        with_unmount = files.count / (created.seconds + time.monotonic() - ended)
        figures = {"create": created.rate, "create, p99.9 in ms": created.tail_seconds * 1000}
        figures |= {"create and unmount": with_unmount} if peer.has_disk else {}
    if peer.has_disk:
        figures["bytes a file"] = (used_bytes(subject.disk) - empty_bytes) / files.count
    with subject.disk.mounted_cold() as path:
        if (path / "store").exists():
            figures["index, bytes a file"] = bytes_in(path / "store/index") / files.count
    return figures


def read(subject: Subject, files: Files, thorough: bool) -> Figures:
    figures = {}
    with subject.mounted_cold() as tree:
        figures["cold read, name order"] = files.client("read", tree).rate
        if thorough:
            figures["warm read"] = files.client("reread", tree, picks=files.count // 10).rate
    if not thorough:
        return figures
    with subject.mounted_cold() as tree:
        figures["cold read, tar"] = files.tar(tree)
    with subject.mounted_cold() as tree:
        figures["cold read, grep -r"] = files.grep(tree)
    with subject.mounted_cold() as tree:
        figures["cold read, DuckDB"] = files.duckdb(tree)
    with subject.mounted_cold() as tree:
        figures["cold random read"] = files.client("pick", tree, picks=files.count // 40).rate
    with subject.mounted_cold() as tree:
        figures["cold list+stat"] = files.client("list", tree).rate
    return figures


def change(peer: Peer, subject: Subject, files: Files) -> Figures:
    figures = {}
    with subject.mounted_cold() as tree:
        figures["rm -r"] = files.rate("rm", "-r", *sorted(tree.iterdir()))
        require(not any(tree.iterdir()), "rm to leave nothing")
    with subject.disk.mounted_cold() as path:
        run("find", path, "-mindepth", "1", "-delete")
    with subject.mounted_cold() as tree:
        figures["create, 4 writers"] = files.client("create", tree, writers=4).rate
    for writers, name in [(1, "create+fsync"), (16, "create+fsync, 16 writers")] * peer.syncs:
        with subject.mounted_cold() as tree:
            options = {"writers": writers, "fsync": 1, "seconds": FSYNC_SECONDS}
            figures[name] = files.client("create", tree / str(writers), **options).rate
    return figures


def large_file(subject: Subject) -> Figures:
    with subject.mounted_cold() as tree:
        written = client("write-large", tree, files=LARGE_MIB)
    with subject.mounted_cold() as tree:
        was_read = client("read-large", tree, files=LARGE_MIB)
    return {"write and fsync, MiB/s": written.rate, "cold read, MiB/s": was_read.rate}


def measure(
    name: str, data: str, arguments: argparse.Namespace, scratch: Path, images: Path
) -> dict[str, Figures]:
    """One subject on one fresh disk, and those that read what it writes."""
    peer = PEERS[name]
    if data == "large file":
        if not peer.syncs or peer.filled_by:
            return {}
        with fresh_disk(arguments.directory, 12, 0) as disk:
            return {name: large_file(peer.make(disk))}
    if data == "Linux source":
        kind = arguments.source
        count = len(run("find", kind, "-type", "f", "-printf", "."))
    else:
        kind = {"events": "random", "ordered events": "ordered", "incompressible": "blobs"}[data]
        count = arguments.files // 10 if kind == "blobs" else arguments.files
    files = Files(kind, round(count * peer.share), scratch)
    thorough = data == "events"
    with fresh_disk(arguments.directory, 6 + count // 2**17, 2 * count) as disk:
        subject = peer.make(disk)
        figures = {name: fill(peer, subject, files, images) | read(subject, files, thorough)}
        for reader in arguments.subjects:
            if PEERS[reader].filled_by == name:
                figures[reader] = read(PEERS[reader].make(disk), files, thorough)
        if thorough and not peer.filled_by:
            figures[name] |= change(peer, subject, files)
    if name in ("packfs", RELEASE):
        figures[name]["daemon, peak MiB"] = subject.peak_anon_kib / 1024
    return figures


def stolen_seconds() -> float:
    """How long a virtual machine's average core has waited for the host."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", help="the unpacked Linux source")
    parser.add_argument("--files", type=int, default=200_000, help="how many events")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--subjects", nargs="+", choices=[*PEERS, RELEASE])
    parser.add_argument("--release", type=Path, help="the packfs program of the last release")
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--directory", default="/var/tmp", help="where the disk images go")
    parser.add_argument("--json", type=Path, help="keeps each run here, and resumes from it")
    parser.add_argument("--chart", type=Path, help="draws the events' rates into this SVG file")
    arguments = parser.parse_args()
    if "Linux source" in arguments.data and not arguments.source:
        parser.error("give --source, or leave 'Linux source' out of --data")
    if arguments.release:
        add_release(arguments.release.resolve())
    arguments.subjects = arguments.subjects or list(PEERS)
    if RELEASE in arguments.subjects and not arguments.release:
        parser.error(f"give --release, or leave '{RELEASE}' out of --subjects")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    build()
    install_peers()
    saved = arguments.json
    runs: Runs = json.loads(saved.read_text()) if saved and saved.exists() else {}
    names = [name for name in arguments.subjects if PEERS[name].filled_by not in PEERS]
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as scratch,
        tempfile.TemporaryDirectory(dir=arguments.directory) as images,
    ):
        # Subjects take turns, so that a slow spell of the machine does not fall on one alone.
        for data in arguments.data:
            done = runs.setdefault(data, {})
            for repeat, name in ((each, n) for each in range(arguments.repeats) for n in names):
                if len(done.get(name, [])) > repeat:
                    continue
                print(f"{time.strftime('%X')} {data}, run {repeat + 1}: {name}", file=sys.stderr)
                started, stolen = time.monotonic(), stolen_seconds()
                measured = measure(name, data, arguments, Path(scratch), Path(images))
                steal = 100 * (stolen_seconds() - stolen) / (time.monotonic() - started)
                for subject, figures in measured.items():
                    done.setdefault(subject, []).append(figures | {STEAL: steal})
                if saved:
                    saved.write_text(json.dumps(runs, indent=1))
    print("| subject | compression |\n| --- | --- |")
    for name in arguments.subjects:
        print(f"| {name} | {PEERS[name].compression} |")
    print_tables(runs)
    if arguments.chart:
        arguments.chart.write_text(draw_chart(runs["events"]))


if __name__ == "__main__":
    main()
