#!/usr/bin/python3 -B
"""The library against loose files on ext4. Prints Markdown. Needs root and tests/run --all."""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from report import shown
from subjects import BUILD, ROOT, Command, Disk, build, fresh_disk, import_events, require, run

sys.path.append(str(ROOT / "tests/mount"))

from proxy import Proxy  # type: ignore[import]  # noqa: E402
from servers import Minio  # type: ignore[import]  # noqa: E402

LOOPS = BUILD / "tests/bench/bench_library"
Rates = dict[str, dict[str, list[float]]]  # by work and kind


def measure(language: str, kind: str, disk: Disk, source: Path, files: int, rates: Rates) -> None:
    top = disk.path / kind

    def loop(work: str, count: int = files) -> list[float]:
        words: Command = [work, kind, top, str(count)]
        script = ROOT / "tests/bench/library_loops.py"
        printed = (
            run(LOOPS, *words) if language == "C" else run(sys.executable, script, *words, source)
        )
        return [count / float(seconds) for seconds in printed.split()]

    def note(figure: str, rate: float) -> None:
        rates[f"{language}, {figure}"][kind].append(rate)

    run("mkfs.ext4", "-qF", "-N", str(2 * files), "-E", "nodiscard,lazy_itable_init=0", disk.device)
    with disk.mounted_cold():
        top.mkdir()
        put = loop("put")
    note("put, against creates alone", put[0])
    note("put, against creates and one sync", put[-1])
    for work, name in ("scan", "in order"), ("shuffle", "shuffled"):
        with disk.mounted_cold():
            note(f"scan {name}, cold", loop(work)[0])
            # A kernel may drop idle pages within seconds, so only a part of ext4 stays warm.
            count = files // 10 if kind == "loose" else files
            note(f"scan {name}, warm", max(loop(work, count)[0] for _ in range(3)))


def print_rates(directory: str, source: Path, files: int, repeats: int) -> None:
    rates: Rates = defaultdict(lambda: defaultdict(list))
    with fresh_disk(directory, 2 + files // 2**17, files) as disk:
        for language in ["C", "Python"] * repeats:
            for kind in "store", "loose":
                measure(language, kind, disk, source, files, rates)
    print("| files a second | library | ext4 | ratio | spread |\n" + "| --- " * 5 + "|")
    for figure, runs in rates.items():
        ours, theirs = (statistics.median(runs[kind]) for kind in ("store", "loose"))
        spread = (max(runs["store"]) - min(runs["store"])) / ours
        print(
            f"| {figure} | {shown(ours)} | {shown(theirs)} | {ours / theirs:.1f} | {spread:.0%} |"
        )


def print_memory(scratch: Path, source: Path, files: int) -> None:
    import_events(scratch / "large", data="random", files=10 * files)
    script = """
import packfs, sys
print(sum(1 for _ in packfs.open(sys.argv[1]).scan(shuffle=eval(sys.argv[2]))))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    print(f"\n| peak MiB of Python | {files:,} files | {10 * files:,} |\n" + "| --- " * 3 + "|")
    for name, seed in ("in order", "None"), ("shuffled", "1"):
        cells = []
        for store, count in (source, files), (scratch / "large", 10 * files):
            scanned, kib = map(int, run(sys.executable, "-c", script, store, seed).split())
            require(scanned == count, "every file")
            cells.append(shown(kib / 1024))
        print(f"| {name} | {' | '.join(cells)} |")
    shutil.rmtree(scratch / "large")


def print_fetches(scratch: Path, source: Path, files: int) -> None:
    import packfs

    (scratch / "minio").mkdir()
    (minio := Minio(scratch / "minio")).start()
    try:
        with closing(Proxy(minio)) as proxy:
            os.environ.update(proxy.env, XDG_STATE_HOME=str(scratch / "writer"))
            packfs.open(proxy.url("store"), "w").put_many(packfs.open(source).scan())
            os.environ["XDG_STATE_HOME"] = str(scratch / "reader")
            proxy.bytes_fetched, before = 0, len(proxy.seen)
            count = sum(1 for _ in packfs.open(proxy.url("store")).scan(shuffle=1))
            require(count == files, "every file")
            share = proxy.bytes_fetched / sum(minio.objects("store").values())
            requests = len(proxy.seen) - before
            print(f"\nA shuffled pass from S3 fetched {share:.3f} of it, in {requests:,} requests.")
    finally:
        minio.stop()


def print_mixing(scratch: Path, source: Path) -> None:
    """Of 100 labels, how many a batch of 256 has, and the share of its commonest."""
    import packfs

    files = list(packfs.open(source).scan())
    store = packfs.open(scratch / "labelled", "w")
    store.put_many((f"{100 * i // len(files)}/{i}", data) for i, (_, data) in enumerate(files))
    orders = {
        "stored order": store.scan(),
        "shuffled, window of 8 MiB": store.scan(shuffle=1, window=8 << 20),
        "shuffled": store.scan(shuffle=1),
        "shuffled, one shard of 8": store.scan(shuffle=1, shard=(3, 8)),
    }
    labels = {name: [path.split("/")[0] for path, _ in order] for name, order in orders.items()}
    labels["a perfect shuffle"] = random.Random(1).sample(labels["shuffled"], len(files))
    print("\n| order | labels in a batch | share of the commonest |\n" + "| --- " * 3 + "|")
    for name, order in labels.items():
        batches = [Counter(order[at : at + 256]) for at in range(0, len(order) - 256, 256)]
        commonest = statistics.mean(max(batch.values()) / 256 for batch in batches)
        print(f"| {name} | {statistics.mean(map(len, batches)):.1f} | {commonest:.1%} |")

    started = time.monotonic()
    for number in range(20):
        store.put_many({f"one/{number}": b"x"})
    print(f"\nA put of one file took {(time.monotonic() - started) * 50:.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", default="/var/tmp", help="where the disk image goes")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory(dir=arguments.directory) as name:
        scratch, files = Path(name), arguments.files
        install = "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", "--target"
        run(sys.executable, *install, scratch / "site", ROOT / "tools/python")
        sys.path.append(site := str(scratch / "site"))
        os.environ["PYTHONPATH"] = site
        run(LOOPS, "put", "store", source := scratch / "source", str(files))
        print_rates(arguments.directory, source, files, arguments.repeats)
        print_memory(scratch, source, files)
        print_fetches(scratch, source, files)
        print_mixing(scratch, source)


if __name__ == "__main__":
    main()
