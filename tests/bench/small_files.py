#!/usr/bin/python3 -B
"""Creates, lists and reads JSON files of about 1 KB on packfs, ext4 and fuse-zip.

Needs root, for a loop device, and the build that tests/run makes.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from subjects import Subject, ext4_device, run

BUILD = Path(__file__).resolve().parents[2] / "build"
SUBJECTS = ["packfs", "ext4", "fuse-zip"]
RATES = ["create", "create and unmount", "cold list+stat", "cold read", "warm read"]
SIZES = ["on disk, MiB", "peak RssAnon, MiB"]

Figures = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    parser.add_argument("--options", help="mount options for packfs")
    parser.add_argument("--packfs", default=os.environ.get("PACKFS", BUILD / "packfs"))
    parser.add_argument("--client", default=BUILD / "tests/bench/bench_client")
    parser.add_argument("--directory", default="/var/tmp", help="where the disk image goes")
    parser.add_argument("--json", action="store_true", help="print every run's figures")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("run this as root: it mounts a disk image")
    if not Path(arguments.client).exists():
        parser.error(f"{arguments.client} is missing: build it with tests/run")
    return arguments


def make_subject(name: str, device: str, work: Path, arguments: argparse.Namespace) -> Subject:
    disk, tree = work / "disk", work / "tree"
    disk.mkdir()
    if name == "ext4":
        return Subject(device, disk, disk / "tree", [])
    if name == "fuse-zip":
        return Subject(device, disk, tree, ["fuse-zip", "-f", disk / "events.zip", tree])
    options = ["-o", arguments.options] if arguments.options else []
    command = [arguments.packfs, "mount", disk / "store", tree, "-f", *options]
    return Subject(device, disk, tree, command)


def measure(subject: Subject, client: Path, files: int) -> Figures:
    def seconds(phase: str) -> float:
        return float(run(client, phase, subject.tree, str(files)))

    with subject.mounted_cold():
        empty_bytes = shutil.disk_usage(subject.disk).used
        create = seconds("create")
        created = time.monotonic()
    # Each subject puts off some work: ext4 its writeback, the others their compression.
    unmount = time.monotonic() - created
    with subject.mounted_cold():
        disk_bytes = shutil.disk_usage(subject.disk).used - empty_bytes
        listing = seconds("list")
    with subject.mounted_cold():
        cold, warm = seconds("read"), seconds("read")
    rates = [files / each for each in (create, create + unmount, listing, cold, warm)]
    sizes = [disk_bytes / 2**20, subject.peak_anon_kib / 1024]
    return dict(zip(RATES + SIZES, rates + sizes, strict=True))


def print_table(runs: dict[str, list[Figures]]) -> None:
    peers = [name for name in runs if name != "packfs"] if "packfs" in runs else []
    rows = [["median (least-most)", *runs, *(f"packfs / {peer}" for peer in peers)]]
    for figure in RATES + SIZES:
        values = {name: [each[figure] for each in runs[name]] for name in runs}
        median = {name: statistics.median(values[name]) for name in runs}
        row = [f"{figure}, files/s" if figure in RATES else figure]
        for name, each in values.items():
            text = f"{median[name]:,.0f} ({min(each):,.0f}-{max(each):,.0f})"
            row.append(text if median[name] else "")
        row += [f"{median['packfs'] / median[peer]:.2f}" if median[peer] else "" for peer in peers]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def main() -> None:
    arguments = parse_arguments()
    runs: dict[str, list[Figures]] = {name: [] for name in arguments.subjects}
    # Subjects take turns, so that a slow spell of the machine does not fall on one alone.
    for repeat in range(arguments.repeats):
        for name in runs:
            print(f"run {repeat + 1} of {arguments.repeats}: {name}", file=sys.stderr)
            with (
                tempfile.TemporaryDirectory(dir=arguments.directory) as work,
                ext4_device(Path(work, "image"), arguments.files) as device,
            ):
                subject = make_subject(name, device, Path(work), arguments)
                runs[name].append(measure(subject, arguments.client, arguments.files))
    if arguments.json:
        print(json.dumps(runs, indent=2))
    else:
        print_table(runs)


if __name__ == "__main__":
    main()
