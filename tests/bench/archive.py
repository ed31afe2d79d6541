#!/usr/bin/python3 -B
"""Searching, refreshing and deduplicating an archive, beside the usual tools. Prints Markdown.

Needs root, for a loop device.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from report import shown
from subjects import (
    PACKFS,
    ROOT,
    ZSTD_LEVEL,
    Command,
    Disk,
    apparent_bytes,
    build,
    client,
    fresh_disk,
    mksquashfs,
    require,
    run,
    run_watched,
    timed,
)

COPIES = 3


def cold_run(disk: Disk, command: Command) -> tuple[float, str]:
    """The seconds that it took, and what it printed."""
    with disk.mounted_cold():
        started = time.monotonic()
        printed = run(*command)
        return time.monotonic() - started, printed


def print_times(directory: str, files: int, repeats: int) -> None:
    print("| seconds, cold | packfs | on ext4 | ratio |\n" + "| --- " * 4 + "|")
    with fresh_disk(directory, 2 + files // 100_000, 2 * files + files // 100) as disk:
        tree, copy, store = (disk.path / name for name in ("tree", "copy", "store"))
        with disk.mounted_cold():
            client("create", tree, data="random", files=files)
            run(PACKFS, "import", tree, store)
            run("cp", "-a", tree, copy)

        def compare(
            what: str, ours: Command, theirs: Command, same: Callable[[str, str], bool]
        ) -> None:
            pair: list[Command] = [[PACKFS, *ours], theirs]
            turns = [cold_run(disk, each) for each in pair * repeats]
            require(same(turns[0][1], turns[1][1]), f"{what} to agree")
            packed = statistics.median(seconds for seconds, _ in turns[::2])
            loose = statistics.median(seconds for seconds, _ in turns[1::2])
            print(f"| {what} | {packed:.2f} | {loose:.2f} | {loose / packed:.1f} |", flush=True)

        def same_lines(ours: str, theirs: str) -> bool:
            return sorted(ours.split()) == sorted(theirs.replace(f"{tree}/", "").split()) != []

        by_name: Command = ["find", tree, "-name", "*00*"]
        compare("find by name", ["find", store, "--name", "*00*"], by_name, same_lines)
        by_size: Command = ["find", tree, "-type", "f", "-size", "+1100c"]
        compare("find by size", ["find", store, "--size", "+1100"], by_size, same_lines)
        compare(
            "du",
            ["du", store, "--depth=0", "--json"],
            ["du", "--summarize", tree],
            lambda ours, _: int(json.loads(ours)["files"]) == files,
        )
        compare(
            "import of an unchanged tree, against rsync -a",
            ["import", tree, store, "--json"],
            ["rsync", "-ai", f"{tree}/", copy],
            lambda ours, theirs: json.loads(ours)["unchanged"] == files and not theirs,
        )


def print_sizes(scratch: Path, source: Path) -> None:
    """Each program gets one copy, and then all of them in one run."""
    tree, out = scratch / "tree", scratch / "out"
    os.environ.update(BORG_BASE_DIR=str(scratch / "borg"), RESTIC_PASSWORD="benchmark")
    peaks: list[int] = []

    def by_import(setting: str) -> None:
        run(PACKFS, "init", out, "-o", f"dedupe={setting}")
        peaks.append(run_watched(PACKFS, "import", tree, out))

    def by_mount() -> None:
        run(PACKFS, "mount", out, scratch / "mount", "-o", "dedupe=on")
        try:
            run("cp", "-a", f"{tree}/.", scratch / "mount")
        finally:
            run(PACKFS, "umount", scratch / "mount")

    def by_borg() -> None:
        run("borg", "init", "--encryption=none", out)
        run("borg", "create", f"--compression=zstd,{ZSTD_LEVEL}", f"{out}::all", tree)

    def by_restic() -> None:
        run("restic", "init", "--repo", out)
        run("restic", "backup", "--no-cache", "--repo", out, tree)

    def by_mksquashfs() -> None:
        out.mkdir()
        mksquashfs(tree, out / "image")

    ways: dict[str, Callable[[], None]] = {
        "import, without dedupe": lambda: by_import("off"),
        "import": lambda: by_import("on"),
        "through the mount": by_mount,
        "borg": by_borg,
        "restic": by_restic,
        "mksquashfs": by_mksquashfs,
    }
    figures: dict[str, list[tuple[int, float]]] = {name: [] for name in ways}
    tree.mkdir()
    for copy in range(1, COPIES + 1):
        run("cp", "-a", source, tree / str(copy))
        for name, way in ways.items() if copy in (1, COPIES) else []:
            run("tar", "-cf", "/dev/zero", "-C", tree, ".")
            run("sync", "--file-system", tree)
            seconds = timed(way)
            figures[name].append((apparent_bytes(out), seconds))
            if name == "import":
                run(PACKFS, "verify", tree, out)
            shutil.rmtree(out)
    print(f"\n| | one copy, MB | {COPIES} copies, MB | ratio | seconds for those |")
    print("| --- " * 5 + "|")
    for name, ((one, _), (many, seconds)) in figures.items():
        sizes = f"{shown(one / 1e6)} | {shown(many / 1e6)}"
        print(f"| {name} | {sizes} | {many / one:.3f} | {seconds:.0f} |")
    off, on = (kib >> 10 for kib in peaks[-2:])
    print(f"\nThe import of {COPIES} peaked at {on} MiB, and {off} without dedupe.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="the unpacked Linux source, to deduplicate")
    parser.add_argument("--files", type=int, default=1_000_000, help="to search; 0 skips that")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", default="/var/tmp", help="where the data goes")
    arguments = parser.parse_args()
    build()
    if arguments.files:
        print_times(arguments.directory, arguments.files, arguments.repeats)
    if arguments.source:
        run(ROOT / "tools/install-packages", "peers")
        with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
            print_sizes(Path(scratch), arguments.source)


if __name__ == "__main__":
    main()
