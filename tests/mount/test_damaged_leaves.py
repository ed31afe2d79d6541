"""A damaged leaf as a user meets it: ls, cat, status, check and repair."""

import shutil

import pytest

from commands import packfs, run
from trees import noise, unreadable, write_files

FILES = {f"{top}/{n:03}": noise(n, seed=n + len(top)) for top in ("a", "bb") for n in range(100)}
LOST = {name for name in FILES if name.startswith("a/")}
QUIET = "repack=off"


@pytest.fixture
def original(volume, work):
    """A directory whose copy is in the unmounted store, with a leaf for each directory."""
    write_files(work / "original", FILES)
    packfs("init", volume.store, "-o", "parity=0")
    for top in ("a", "bb"):
        run("cp", "-a", work / "original" / top, volume.mount(QUIET))
        volume.umount()
    return work / "original"


def test_a_damaged_leaf_costs_its_own_files_until_a_mounted_repair(volume, original):
    first = min((volume.store / "leaves").iterdir())
    data = bytearray(first.read_bytes())
    data[len(data) // 2] ^= 1
    first.write_bytes(data)

    root = volume.mount(QUIET)
    (entry,) = (root / "a").iterdir()
    assert entry.name.startswith("packfs-damaged-files-")
    for path in (entry, root / "a/007"):
        assert "Input/output error" in run("cat", path, status=1).stderr
    assert unreadable(root, FILES) == LOST
    assert "damage" in packfs("status", root, status=1).stdout
    assert "a: 100 files of this directory cannot be read" in packfs("check", root, status=1).stdout
    for top in (root, original):
        (top / "a/new").write_bytes(b"new")
    volume.flush()

    assert "brought back 100 files in 'a'" in packfs("repair", root).stdout
    run("diff", "-r", original, root)
    packfs("status", root)
    volume.check()
    assert (volume.store / "salvage" / first.name).read_bytes() == data


def test_repair_brings_all_files_back_without_the_leaves(volume, original):
    shutil.rmtree(volume.store / "leaves")
    packfs("check", volume.store, status=1)
    packfs("repair", volume.store)
    volume.check()
    root = volume.mount(QUIET)
    run("diff", "-r", original, root)
    for name in FILES:
        ours, theirs = (root / name).stat(), (original / name).stat()
        assert (ours.st_mode, ours.st_mtime) == (theirs.st_mode, theirs.st_mtime_ns // 10**9)
