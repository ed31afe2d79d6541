#!/usr/bin/python3 -B
"""Measures repacking, history and import. Each scenario prints its figures and their ratios.

Needs root, for a loop device.
"""

import argparse
import json
import random
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from subjects import (
    PACKFS,
    Disk,
    build,
    bytes_in,
    client,
    ext4_on,
    fresh_disk,
    packfs_on,
    require,
    run,
    timed,
)

MB = 1e6
# A mount tends its leaves every ten minutes.
UNTIL_LEAVES_ARE_TENDED = 630


def rate(work: str, directory: Path, files: int) -> float:
    return client(work, directory, files=files).rate


@dataclass
class Bench:
    image: Disk
    arguments: argparse.Namespace

    def __post_init__(self) -> None:
        self.disk, self.work = self.image.path, self.image.path.parent
        self.store = self.disk / "store"

    def packfs(self, options: str = "rw", fresh: bool = False) -> AbstractContextManager[Path]:
        if fresh:
            with self.ext4():
                shutil.rmtree(self.store, ignore_errors=True)
        return packfs_on(self.image, options).mounted_cold()

    def ext4(self) -> AbstractContextManager[Path]:
        return ext4_on(self.image).mounted_cold()

    def command(self, name: str, *words: str) -> str:
        return run(PACKFS, name, self.store, *words)

    def status(self, field: str) -> int:
        return int(json.loads(self.command("status", "--json"))[field])


def shrink(bench: Bench) -> None:
    """Deletes 90% of the files at random, with history off, and gives no command."""
    options = f"keep=0,keep-feed={bench.arguments.keep_feed},seal-age=5s"
    with bench.packfs(options, fresh=True) as tree:
        mounted = time.monotonic()
        rate("create", tree, 200_000)
        bench.command("flush")
        paths = sorted(tree.glob("*/*"))
        for path in random.Random(1).sample(paths, len(paths) * 9 // 10):
            path.unlink()
        started = time.monotonic()

        def weigh() -> tuple[float, dict[str, int]]:
            parts = {part.name: bytes_in(part) for part in bench.store.iterdir()}
            return time.monotonic() - started, parts

        sizes = [0]
        while bench.status("unsealed_bytes") or sizes[-5:] != sizes[-1:] * 5:
            time.sleep(1)
            sizes.append(bench.status("stored_bytes"))
        shrunk = [weigh()]
        time.sleep(max(0, mounted + UNTIL_LEAVES_ARE_TENDED - time.monotonic()))
        shrunk.append(weigh())
        run("cp", "-a", f"{tree}/.", bench.disk / "survivors")
    with bench.packfs(options, fresh=True) as tree:
        run("cp", "-a", f"{bench.disk}/survivors/.", tree)
        bench.command("flush")
        fresh = bytes_in(bench.store)
    print(f"fresh: {fresh / MB:.2f} MB")
    for waited, parts in shrunk:
        print(
            f"after {waited:.0f} s: {sum(parts.values()) / fresh:.2f} times that, in bytes:", parts
        )


def archive(bench: Bench) -> None:
    """Lands --source, archives it, and untars the containers."""
    source = Path(bench.arguments.source)
    with bench.packfs(fresh=True) as tree:
        run("cp", "-a", f"{source}/.", tree)
    with bench.ext4():
        landed, files = bytes_in(bench.store), sum(p.is_file() for p in bench.store.rglob("*"))
        print(f"landed: {landed / MB:.1f} MB in {files} files, {landed / bytes_in(source):.1%}")
        seconds = timed(lambda: bench.command("compact", "--full", "--archive"))
        bench.command("clean", "--keep", "0")
        ours = bytes_in(bench.store)
        print(bench.command("status"))
        (out := bench.work / "untarred").mkdir()
        for container in sorted(bench.store.glob("containers/*")):
            run("tar", "-xpf", container, "-C", out)
    differences = run("rsync", "-naHci", "--delete", f"{source}/", out)
    require(not differences, f"tar to restore the tree, not\n{differences[:1000]}")
    print(f"archived: {ours / MB:.1f} MB in {seconds:.0f} s")


def during_repack(bench: Bench) -> None:
    """Creates and reads beside a background repack, and without one, in turns."""
    files = 40_000

    def moved() -> int:
        commits = json.loads(bench.command("log", "--json"))["commits"]
        return sum(commit["bytes"] for commit in commits if commit["kind"] == "repack")

    # Many small containers, which repacking will take a while to merge.
    with bench.packfs("repack=off,block-size=1M", fresh=True) as tree:
        rate("create", tree / "events", files)
        sample = b"".join(path.read_bytes() for path in tree.glob("events/*/*"))
        for copy in range(100):
            (bulk := tree / f"bulk-{copy}").mkdir()
            for start in range(0, len(sample), 2**17):
                (bulk / str(start)).write_bytes(sample[start : start + 2**17])
    phases = [("create", "new-{}"), ("read", "events")]
    for phase, folder in phases:
        rates: dict[str, list[float]] = {"off": [], "on": []}
        speeds, tails = [], []
        for turn, repack in enumerate(["off", "on"] * bench.arguments.repeats):
            # Small blocks make commits frequent, and only commits show what has been moved.
            with bench.packfs(f"repack={repack},block-size=8M") as tree:
                before = moved()
                while repack == "on" and moved() == before:
                    time.sleep(0.05)
                before = moved()
                timing = client(phase, tree / folder.format(turn), files=files)
                rates[repack].append(timing.rate)
                tails += [timing.tail_seconds] if repack == "on" else []
                speeds += [(moved() - before) / (files / rates["on"][-1])] if repack == "on" else []
        alone, beside = (statistics.median(rates[key]) for key in ("off", "on"))
        print(f"{phase}: {alone:,.0f} files/s alone, {beside:,.0f} beside a repack that moves")
        print(f"  {statistics.median(speeds) / MB:.0f} MB/s; ratio {beside / alone:.2f}")
        if phase == "create":
            print(f"  p99.9 beside it: {statistics.median(tails) * 1000:.1f} ms")


def beside_slow(bench: Bench) -> None:
    """Creates alone, and while others wait for syncs and container reads that take a second."""
    with bench.packfs(fresh=True) as tree:
        client("create", tree / "old", data="blobs", files=1000)
    with bench.ext4():
        paths = [*bench.store.glob("containers/0*"), *bench.store.glob("log/0*")]
    slow = [f"-P{path}" for path in paths]
    subject = packfs_on(bench.image, "seal-age=1h")
    delays = ["-efdatasync,pread64", "-einject=fdatasync,pread64:delay_enter=1s"]
    subject.command[:0] = ["strace", "-fqqo/dev/null", "--seccomp-bpf", *delays, *slow]
    with subject.mounted_cold() as tree, ThreadPoolExecutor() as others:
        alone = client("create", tree / "alone", files=20_000)
        syncs = others.submit(client, "create", tree / "synced", files=4, fsync=1)
        reads = others.submit(client, "pick", tree / "old", data="blobs", files=1000, picks=4)
        beside = client("create", tree / "beside", files=20_000)
        require(min(syncs.result().seconds, reads.result().seconds) > 3, "the others to be slow")
        # Or the last seal would read each from the log, a second at a time.
        run("rm", "-r", tree / "alone", tree / "beside", tree / "synced")
    print(f"create beside them: {beside.rate / alone.rate:.2f} of its rate alone")
    print(f"  p99.9 {beside.tail_seconds * 1000:.1f} ms")


def history(bench: Bench) -> None:
    """On --files files: a snapshot, and finding 1,000 new files by the feed and by find."""
    files = bench.arguments.files
    with bench.ext4() as plain:
        rate("create", plain / "old", files)
        time.sleep(0.1)
        (plain / "stamp").touch()
        time.sleep(0.1)
        rate("create", plain / "new", 1000)
    with bench.packfs(fresh=True) as tree:
        rate("create", tree / "old", files)
        sealing = timed(lambda: run(PACKFS, "snapshot", "create", tree, "at-once"))
        (tree / "old/one-more").touch()
        busy = timed(lambda: run(PACKFS, "snapshot", "create", tree, "busy"))
        time.sleep(30)  # for the index and the timeline to settle
        (tree / "old/yet-another").touch()
        creating = timed(lambda: run(PACKFS, "snapshot", "create", tree, "before"))
        rate("create", tree / "new", 1000)
    with bench.packfs() as tree:
        first = tree / ".packfs/snapshots/before/old/batch-00000"
        opening = timed(lambda: next(first.iterdir()).read_bytes())
    found: list[str] = []
    with bench.packfs():
        feed = timed(lambda: found.append(bench.command("changes", "--since", "before", "--null")))
    with bench.ext4() as plain:
        newer = ("find", plain, "-type", "f", "-newer", plain / "stamp", "-print0")
        find = timed(lambda: found.append(run(*newer)))
    require([each.count("\0") for each in found] == [1000, 1000], "1,000 new files from each")
    print(f"snapshot: created in {creating:.2f} s, opened cold in {opening:.3f} s")
    print(f"snapshot straight after the writer, with its backlog to seal: {sealing:.2f} s")
    print(f"the next, while the index compacts: {busy:.2f} s")
    print(f"1,000 new files: feed {feed:.3f} s, find {find:.1f} s; ratio {find / feed:.0f}")


def history_cost(bench: Bench) -> None:
    """Creates files and overwrites them, commits included, with history and feed on and off."""
    files = 50_000
    seconds: dict[str, list[float]] = {"rw": [], "keep=0,keep-feed=0": []}
    for _ in range(bench.arguments.repeats):
        for options, results in seconds.items():
            with bench.packfs(options, fresh=True) as tree:
                results.append(0)
                for _ in ("create", "overwrite"):
                    results[-1] += files / rate("create", tree, files)
                    results[-1] += timed(lambda: bench.command("flush"))
    on, off = seconds.values()
    print("with history:", *(f"{each:.1f}" for each in on), "s")
    print("without:", *(f"{each:.1f}" for each in off), "s")
    print(f"ratio of medians {statistics.median(on) / statistics.median(off):.3f}")


def importing(bench: Bench) -> None:
    """Packs --source, which is in the page cache, beside mksquashfs. Both end with their sync."""
    source, image = bench.arguments.source, bench.disk / "image"
    squash = ("mksquashfs", source, image, "-quiet", "-no-progress", "-noappend", "-comp", "zstd")
    ways: dict[str, tuple[str | Path, ...]] = {
        "import": (PACKFS, "import", source, bench.store),
        "mksquashfs, level 3": (*squash, "-Xcompression-level", "3"),
        "import --archive": (PACKFS, "import", source, bench.store, "--archive"),
        "mksquashfs": squash,
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    sizes = {}
    estimate = json.loads(run(PACKFS, "analyze", source, "--json"))["estimate"]
    run("tar", "-cf", "/dev/zero", "-C", source, ".")
    with bench.ext4():
        for repeat in range(bench.arguments.repeats):
            for name, command in ways.items():
                if repeat > 0 and name == "mksquashfs":  # it takes minutes
                    continue
                started = time.monotonic()
                run(*command)
                run("sync", "--file-system", bench.disk)
                seconds[name].append(time.monotonic() - started)
                sizes[name] = bytes_in(image if image in command else bench.store)
                run("rm", "-rf", image, bench.store)
    median = {name: statistics.median(each) for name, each in seconds.items()}
    for name in ways:
        print(f"{name}: {median[name]:.1f} s, {sizes[name] / MB:.1f} MB")
    print(f"speed against level 3: {median['mksquashfs, level 3'] / median['import']:.2f}")
    print(f"archiving against the default: {median['mksquashfs'] / median['import --archive']:.2f}")
    print(f"analyze's estimate: {estimate['stored_bytes'] / sizes['import']:.2f} of the import")
    print(f"with --archive: {estimate['archived_bytes'] / sizes['import --archive']:.2f}")


def main() -> None:
    every = (shrink, archive, during_repack, beside_slow, history, history_cost, importing)
    scenarios = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument(
        "--source", help="for archive and importing: a tree, such as the Linux source"
    )
    parser.add_argument("--keep-feed", default="0", help="for shrink: that setting")
    parser.add_argument("--files", type=int, default=1_000_000, help="sizes the disk, too")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", default="/var/tmp", help="where the disk image goes")
    arguments = parser.parse_args()
    if arguments.scenario in ("archive", "importing") and not arguments.source:
        parser.error(f"{arguments.scenario} needs --source")
    build()
    with fresh_disk(arguments.directory, 2 + arguments.files // 2**17, 2 * arguments.files) as disk:
        scenarios[arguments.scenario](Bench(disk, arguments))


if __name__ == "__main__":
    main()
