"""The rows of batch.py that measure files a second."""

import functools
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from batch_setup import MKSQUASHFS, Line, Setup
from report import Figures
from subjects import (
    CLIENT,
    ZSTD_LEVEL,
    Command,
    Disk,
    Subject,
    client,
    ext4_on,
    fresh_disk,
    import_events,
    mksquashfs,
    packfs_on,
    require,
    run,
    timed,
)

OPEN_MILLISECONDS = 2
LOOKUPS = 10_000
ONE_DIRECTORY = 10**9


def import_rate(setup: Setup, name: str, tree: Path, files: int) -> float:
    store = setup.unused("store")
    return files / timed(lambda: setup.import_tree(name, tree, store, files))


def tar_and_zstd(tree: Path, archive: Path) -> None:
    pipeline = f'tar -cf - -C "$1" . | zstd -q -f -T2 -{ZSTD_LEVEL} -o "$2"'
    run("bash", "-o", "pipefail", "-c", pipeline, "bash", tree, archive)


def warm(tree: Path) -> None:
    # Given /dev/null, tar would read nothing.
    subprocess.run(["tar", "-cf", "/dev/zero", "-C", tree, "."], check=True)


def import_of_events(setup: Setup) -> Iterator[Line]:
    files: int = setup.options.files
    tree = setup.events("ordered", files)
    peer = f"tar piped to zstd -T2, level {ZSTD_LEVEL}"

    def rate(name: str) -> float:
        if name == peer:
            return files / timed(lambda: tar_and_zstd(tree, setup.work / "archive"))
        return import_rate(setup, name, tree, files)

    warm(tree)
    yield Line("import of warm events, files/s", setup.medians([*setup.programs, peer], rate), peer)


def import_of_linux(setup: Setup) -> Iterator[Line]:
    tree = setup.options.source
    files = len(run("find", tree, "-type", "f", "-printf", "."))

    def rate(name: str) -> float:
        if name == MKSQUASHFS:
            return files / timed(lambda: mksquashfs(tree, setup.work / "image"))
        return import_rate(setup, name, tree, files)

    warm(tree)
    figures = setup.medians([*setup.programs, MKSQUASHFS], rate)
    yield Line("import of the Linux source, files/s", figures, MKSQUASHFS)


def slow_import_rate(setup: Setup, tree: Path, files: int, name: str) -> float:
    view = setup.work / "slow"
    view.mkdir(exist_ok=True)
    command: Command = [CLIENT.with_name("bench_slow_source"), tree, str(OPEN_MILLISECONDS), view]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not view.is_mount():
                require(server.poll() is None, "the slow source to mount")
                time.sleep(0.01)
            return import_rate(setup, name, view, files)
        finally:
            server.terminate()  # it unmounts itself


def import_from_slow_source(setup: Setup) -> Iterator[Line]:
    files = setup.options.slow_files
    for per_directory in (1000, 3):
        tree = setup.events("ordered", files, per_directory)
        rate = functools.partial(slow_import_rate, setup, tree, files)
        figures = setup.medians(["packfs"], rate)
        if "release" in setup.programs:
            figures["release"] = rate("release")  # once, since it only waits
        what = f"import at {OPEN_MILLISECONDS} ms an open, {per_directory} in a directory, files/s"
        yield Line(what, figures)


def imported(disk: Disk, store: str, program: Path, **options: object) -> Subject:
    with disk.mounted_cold() as path:
        import_events(path / store, program=program, **options)
    return packfs_on(disk, store=store, program=program)


def cold_rate(subject: Subject, work: str, below: str = "", **options: object) -> float:
    with subject.mounted_cold() as tree:
        return client(work, tree / below, **options).rate


def cold_listing(setup: Setup) -> Iterator[Line]:
    files: int = setup.options.files
    with fresh_disk(str(setup.work), 4 + files // 2**17, 2 * files) as disk:
        subjects = {
            name: imported(disk, name, program, files=files)
            for name, program in setup.programs.items()
        }
        subjects["ext4"] = ext4_on(disk)
        cold_rate(subjects["ext4"], "create", files=files)
        figures = setup.medians(subjects, lambda n: cold_rate(subjects[n], "list", files=files))
    yield Line("cold list and stat, files/s", figures, "ext4")


def large_against_small(what: str, rates: dict[int, Figures]) -> Iterator[Line]:
    for size, figures in rates.items():
        yield Line(f"{what} {size:,} files, files/s", figures)
    (few, small), (many, large) = rates.items()
    yield Line(f"{what} {many:,} against {few:,}", {n: large[n] / small[n] for n in large})


def cold_lookup(setup: Setup) -> Iterator[Line]:
    many = setup.options.lookup_files
    with fresh_disk(str(setup.work), 4 + many // 2**20, 0) as disk:
        stores = {
            f"{name}-{size}": (name, size)
            for size in (many // 10, many)
            for name in setup.programs
            if (name, size) != ("release", many) or not setup.options.no_large_release
        }
        subjects = {
            store: imported(disk, store, setup.programs[name], data="tiny-hex", files=size)
            for store, (name, size) in stores.items()
        }

        def rate(store: str) -> float:
            options = {"data": "tiny-hex", "files": stores[store][1], "picks": LOOKUPS}
            return cold_rate(subjects[store], "look-up", "", **options)

        medians = setup.medians(stores, rate)
    rates: dict[int, Figures] = {}
    for store, (name, size) in stores.items():
        rates.setdefault(size, {})[name] = medians[store]
    yield from large_against_small("random cold lookup among", rates)


def deleting(setup: Setup) -> Iterator[Line]:
    """Once, since it needs a new import each time."""
    few, many = setup.options.deletes, setup.options.wide_files
    if few >= many:
        raise SystemExit("--deletes must be less than --wide-files")
    rates: dict[int, Figures] = {few: {}, many: {}}
    with fresh_disk(str(setup.work), 4 + many // 2**20, 0) as disk:
        for size, figures in rates.items():
            for name, program in setup.programs.items():
                options = {"data": "tiny-hex", "files": size, "per_directory": ONE_DIRECTORY}
                subject = imported(disk, f"{name}-{size}", program, **options)
                figures[name] = cold_rate(subject, "delete", "batch-00000", picks=few)
    yield from large_against_small("deleting in a directory of", rates)
