"""The rows of batch.py that count bytes. Each is measured once."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from batch_setup import MKSQUASHFS, Line, Setup
from report import Figures
from subjects import (
    apparent_bytes,
    client,
    fresh_disk,
    import_events,
    metadata_bytes,
    mksquashfs,
    packfs_on,
    run,
)

NAMES = {"ordered": "names in sequence", "hex": "32 random hex digits"}
FILES_A_COMMIT = 10
TRICKLE_DIRECTORIES = 50


def metadata(setup: Setup) -> Iterator[Line]:
    """As the import or the unmount leaves the store."""
    files = setup.options.files
    with fresh_disk(str(setup.work), 4 + files // 2**18, 0) as disk:
        for data, names in NAMES.items():
            imported: Figures = {}
            written: Figures = {}
            for name, program in setup.programs.items():
                store = setup.unused("store")
                import_events(store, program=program, data=data, files=files)
                imported[name] = metadata_bytes(store) / files
                with packfs_on(disk, store=name + data, program=program).mounted_cold() as tree:
                    client("create", tree, data=data, files=files)
                with disk.mounted_cold() as path:
                    written[name] = metadata_bytes(path / (name + data)) / files
            yield Line(f"all but containers, bytes a file: {names}, imported", imported)
            yield Line(f"all but containers, bytes a file: {names}, through the mount", written)


def whole_store(setup: Setup) -> Iterator[Line]:
    files = setup.options.files
    tree = setup.events("ordered", files)
    mksquashfs(tree, setup.work / "image")
    figures = {MKSQUASHFS: (setup.work / "image").stat().st_size / files}
    for name in setup.programs:
        store = setup.unused("store")
        setup.import_tree(name, tree, store, files)
        figures[name] = apparent_bytes(store) / files
    yield Line("whole store, bytes a file", figures, MKSQUASHFS)


def write_slowly(program: Path, source: Path, tree: Path) -> None:
    """Each commit takes one file for each of ten directories."""
    directories = sorted(source.iterdir())
    for directory in directories:
        (tree / directory.name).mkdir()
    turns = zip(*(sorted(directory.iterdir()) for directory in directories), strict=True)
    for number, path in enumerate((path for turn in turns for path in turn), 1):
        shutil.copyfile(path, tree / path.relative_to(source))
        if number % FILES_A_COMMIT == 0:
            run(program, "flush", tree)


def trickle(setup: Setup) -> Iterator[Line]:
    per_directory = max(setup.options.trickle_files // TRICKLE_DIRECTORIES, 1)
    files = per_directory * TRICKLE_DIRECTORIES
    source = setup.events("ordered", files, per_directory)
    peer = "packfs, imported at once"
    lines: dict[str, Figures] = {}

    def weigh(name: str, store: Path, feed: str) -> None:
        for part, size in [("whole store", apparent_bytes), ("all but containers", metadata_bytes)]:
            what = f"trickle, compacted, {feed}: {part}, bytes a file"
            lines.setdefault(what, {})[name] = size(store) / files

    def clean_and_weigh(name: str, program: Path, store: Path) -> None:
        # Old states hold the containers that were replaced; the feed has its own setting.
        run(program, "config", store, "keep", "0")
        run(program, "clean", store)
        weigh(name, store, "feed kept")
        run(program, "config", store, "keep-feed", "0")
        run(program, "clean", store, "--keep", "0")
        weigh(name, store, "no feed")

    with fresh_disk(str(setup.work), 4, files) as disk:
        for name, program in setup.programs.items():
            with packfs_on(disk, store=name, program=program).mounted_cold() as tree:
                write_slowly(program, source, tree)
            with disk.mounted_cold() as path:
                run(program, "compact", path / name)
                clean_and_weigh(name, program, path / name)
    store = setup.unused("store")
    setup.import_tree("packfs", source, store, files)
    clean_and_weigh(peer, setup.programs["packfs"], store)
    for what, figures in lines.items():
        yield Line(what, figures, peer)
