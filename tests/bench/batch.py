#!/usr/bin/python3 -B
"""Measures what packfs pays for each file, beside the last release and a peer, as Markdown.

Each row is printed as it ends. Needs root, for loop devices. PACKFS_BUILD names a build directory
to use as it is.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import batch_rates
import batch_sizes
from batch_setup import Line, Setup
from report import shown
from subjects import PACKFS, build

ROWS = {
    "metadata": batch_sizes.metadata,
    "size": batch_sizes.whole_store,
    "import": batch_rates.import_of_events,
    "linux": batch_rates.import_of_linux,
    "slow": batch_rates.import_from_slow_source,
    "list": batch_rates.cold_listing,
    "lookup": batch_rates.cold_lookup,
    "delete": batch_rates.deleting,
    "trickle": batch_sizes.trickle,
}
SIZES = {
    "files": (200_000, "events, for metadata, size, import and list"),
    "slow_files": (10_000, "events on the slow source"),
    "lookup_files": (10_000_000, "tiny files in the larger store, ten times the smaller"),
    "wide_files": (2_000_000, "tiny files in the larger directory"),
    "deletes": (100_000, "files in the smaller directory, and how many are deleted in each"),
    "trickle_files": (10_000, "events in the trickle"),
}


def print_line(line: Line) -> None:
    """Ratios are packfs's figure over the other's."""
    ours = line.figures["packfs"]
    cells = [line.what, shown(ours)]
    for name in ("release", line.peer):
        other = line.figures.get(name)
        cells += ["", ""] if other is None else [shown(other), f"{ours / other:.2f}"]
    print("|", " | ".join([*cells, line.peer]), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="packfs as built from commit 1401b3c")
    parser.add_argument("--source", type=Path, help="the unpacked Linux source")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3, help="rates are medians of so many")
    for name, (default, meaning) in SIZES.items():
        option = "--" + name.replace("_", "-")
        parser.add_argument(option, type=int, default=default, help=f"{meaning} ({default:,})")
    parser.add_argument(
        "--no-large-release",
        action="store_true",
        help="leave the release out of lookup's larger store, which takes it minutes to import",
    )
    parser.add_argument("--directory", default="/var/tmp", help="where trees and stores go")
    arguments = parser.parse_args()
    if "linux" in arguments.only and not arguments.source:
        parser.error("give --source, or leave 'linux' out with --only")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    build()
    programs = {"packfs": PACKFS}
    if arguments.release:
        programs["release"] = arguments.release.resolve()
    print("| what | packfs | release | ratio | peer | ratio | the peer is |")
    print("| --- " * 7 + "|", flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.directory) as work:
        setup = Setup(arguments, programs, Path(work))
        for row in arguments.only:
            started = time.monotonic()
            for line in ROWS[row](setup):
                print_line(line)
            print(f"{row} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
