#!/usr/bin/python3 -B
"""What parity and encryption cost, in time and space. Prints Markdown, and needs root and age."""

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from report import Figures, shown
from subjects import PACKFS, Disk, apparent_bytes, build, client, fresh_disk, packfs_on, run, timed

# Each is compared with the one before it.
KINDS = ["no parity", "default", "encrypted"]
BLOBS = 10_000


def measure(kind: str, disk: Disk, scratch: Path, events: int) -> Figures:
    store, key = disk.path / "store", scratch / "key"
    encrypted = kind == "encrypted"
    unlock = ["--identity", str(key)] if encrypted else []
    flags = ["--recipient", run("age-keygen", "-y", key)] if encrypted else []
    flags += ["-o", "parity=0"] if kind == "no parity" else []

    def start_anew() -> None:
        shutil.rmtree(store, ignore_errors=True)
        run(PACKFS, "init", store, *flags)
        run("sync", "-f", store)

    def import_tree(name: str, count: int) -> Figures:
        with disk.mounted_cold():
            start_anew()
            seconds = timed(lambda: run(PACKFS, "import", scratch / name, store, *unlock))
            size = apparent_bytes(store)
        return {f"import {name}": count / seconds, f"{name}, bytes a file": size / count}

    figures = import_tree("incompressible files", BLOBS) | import_tree("events", events)
    with disk.mounted_cold():
        start_anew()
    subject = packfs_on(disk, f"identity={key}" if encrypted else "rw")
    files = {"data": "random", "files": events}
    works = {"create": "create", "cold read, name order": "read", "cold random read": "pick"}
    for figure, work in works.items():
        picks = {"picks": events // 40} if work == "pick" else {}
        with subject.mounted_cold() as tree:
            figures[figure] = client(work, tree, **files, **picks).rate
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="how many events")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--directory", default="/var/tmp", help="where the disk image goes")
    arguments = parser.parse_args()
    build()
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as name,
        fresh_disk(arguments.directory, 4 + arguments.files // 2**17, 0) as disk,
    ):
        scratch = Path(name)
        run("age-keygen", "-o", scratch / "key")
        client("create", scratch / "events", data="random", files=arguments.files)
        client("create", scratch / "incompressible files", data="blobs", files=BLOBS)
        for kind in KINDS * arguments.repeats:
            for figure, value in measure(kind, disk, scratch, arguments.files).items():
                values[figure][kind].append(value)
    print("| | no parity | default | over no parity | encrypted | over default | spread |")
    print("| --- " * 7 + "|")
    for figure, runs in values.items():
        bare, usual, encrypted = (statistics.median(runs[kind]) for kind in KINDS)
        spread = (max(runs["default"]) - min(runs["default"])) / usual
        cells = [figure, shown(bare), shown(usual), f"{usual / bare:.3f}", shown(encrypted)]
        print(f"| {' | '.join(cells)} | {encrypted / usual:.3f} | {spread:.0%} |")


if __name__ == "__main__":
    main()
