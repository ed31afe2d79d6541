"""Stores with links to other people's directories, and with records that packfs never writes."""

import errno
import json
import os
import shutil
import stat

import pytest

from commands import PACKFS, fails_with, packfs, run
from trees import assert_holds, read_files, write_files

FORGE = PACKFS.parent / "tests/forge_store"
FILES = {"d/victim": b"1", "d/sub/f": b"2", "elsewhere/g": b"3"}
# Some have the names of LevelDB's files, or of an unfinished object.
THEIRS = {"notes.txt": b"a", "CURRENT": b"b", "000003.log": b"c", "x.tmp": b"d", "new/f": b"e"}


@pytest.fixture
def filled(volume, work):
    write_files(work / "source", FILES)
    packfs("import", work / "source", volume.store)
    shutil.rmtree(work / "source")
    return volume


def link_away(volume, folder, files):
    """Puts a link in the place of a folder, to a directory of `files` that all can read."""
    target = volume.store.with_name("theirs")
    target.mkdir(0o755)
    write_files(target, files)
    shutil.rmtree(volume.store / folder, ignore_errors=True)
    (volume.store / folder).symlink_to(target)
    return target


def assert_unharmed(target):
    assert read_files(target).items() >= THEIRS.items()
    assert stat.S_IMODE(target.stat().st_mode) == 0o755


def test_an_index_linked_to_the_files_of_others_is_done_without(filled):
    target = link_away(filled, "index", THEIRS)
    write_files(filled.mount(), {"more": b"4"})
    assert_holds(filled.remount(), FILES | {"more": b"4"})
    assert not json.loads(packfs("status", filled.root, "--json", status=1).stdout)["healthy"]
    filled.umount()
    done = packfs("repair", filled.store, status=1)
    assert "is a link to a directory that holds other files" in done.stderr
    assert_unharmed(target)
    assert_holds(target, THEIRS)


def test_an_index_linked_to_an_empty_directory_is_built_and_rebuilt_there(filled):
    target = link_away(filled, "index", {})
    for _ in range(2):
        assert_holds(filled.mount(), FILES)
        assert filled.status()["healthy"]
        filled.umount()
        assert (target / "CURRENT").read_text().startswith("MANIFEST")
        write_files(target, {"CURRENT": b"damaged", "notes.txt": b"a"})
    assert (target / "notes.txt").read_bytes() == b"a"
    assert stat.S_IMODE(target.stat().st_mode) == 0o755


def test_containers_share_a_linked_directory(filled):
    target = link_away(filled, "containers", THEIRS | read_files(filled.store / "containers"))
    write_files(filled.mount(), {"more": b"4"})
    packfs("compact", filled.root, "--full")
    packfs("clean", filled.root, "--keep", "0")
    assert_holds(filled.remount(), FILES | {"more": b"4"})
    assert_unharmed(target)


def test_salvage_deletes_nothing_behind_a_link(filled):
    target = link_away(filled, "salvage", THEIRS)
    for folder in "timeline", "index":
        shutil.rmtree(filled.store / folder)
    assert "salvaged 3 files" in packfs("repair", filled.store, status=None).stdout
    assert_unharmed(target)
    assert_holds(filled.mount(), FILES)


FORGERIES = {
    "dots": ("name", ".."),
    "way out": ("name", "../../escaped"),
    "slash": ("name", "a/b"),
    "own directory": ("entry", "d"),
    "root": ("entry", ""),
    "second way in": ("entry", "elsewhere"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_an_unsound_entry_is_damage_and_is_not_followed(filled, work, forgery):
    what, value = FORGERIES[forgery]
    run(FORGE, filled.store, what, "d/victim", value)
    assert "entry" in packfs("ls", "-R", filled.store, status=1).stderr
    assert "entry" in packfs("export", filled.store, work / "out", status=1).stderr
    assert not list(work.rglob("escaped"))
    assert "entry" in packfs("changes", filled.store, "--all", status=1).stderr
    with fails_with(errno.EIO):
        os.listdir(filled.mount() / "d")
    assert (filled.root / "elsewhere/g").read_bytes() == b"3"
    assert "entry" in packfs("check", filled.root, status=1).stdout
    packfs("status", filled.root, status=1)


@pytest.mark.parametrize("paths", [("../up", "f"), ("/etc/f", "f"), ("f", "d/../../up")])
def test_an_event_that_leads_out_of_the_tree_is_damage(filled, paths):
    run(FORGE, filled.store, "event", *paths)
    done = packfs("changes", filled.store, "--since", "0", status=1)
    assert "malformed" in done.stderr
    assert "up" not in done.stdout and "/etc" not in done.stdout
    packfs("check", filled.store, status=1)
