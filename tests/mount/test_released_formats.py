"""Stores that releases have written open whole."""

import shutil

import pytest

from commands import packfs, run
from foreign import assert_same_tree
from trees import assert_holds, sample_files, write_files

pytestmark = pytest.mark.root
every_format = pytest.mark.parametrize("released_format", [1, 2])


@every_format
@pytest.mark.parametrize("options", ["ro", "rw"])
@pytest.mark.parametrize("has_index", [True, False])
def test_a_store_shows_its_tree_and_its_past(released, volume, options, has_index):
    if not has_index:
        shutil.rmtree(volume.store / "index")
    root = volume.mount(options)
    assert_same_tree(released / "now", root)
    assert_same_tree(released / "then", root / ".packfs/snapshots/then")
    feed = packfs("changes", volume.store, "--since", "0").stdout
    assert feed.startswith((released / "changes.txt").read_text())
    assert packfs("expire", volume.store).stdout == "/hollow: older than 36500d, by mtime\n"
    volume.check()


@every_format
def test_a_store_goes_on_being_written_and_repacked(released, volume):
    root = volume.mount()
    for top in root, released / "now":
        with open(top / "large", "r+b") as file:
            file.write(b"changed")
        run("touch", "--date=2030-01-01", top / "large")
    packfs("compact", root, "--full")
    packfs("clean", root, "--keep", "0")
    assert_same_tree(released / "now", volume.remount())
    assert_same_tree(released / "then", root / ".packfs/snapshots/then")
    volume.check()


def test_many_files_at_once_leave_a_store_in_its_format(released, volume, work):
    written, imported = sample_files(300, 1), sample_files(300, 2)
    settings = (volume.store / "packfs.conf").read_text()
    root = volume.mount("leaf-files=8")
    write_files(root / "written", written)
    write_files(work / "source/imported", imported)
    packfs("import", work / "source", root)
    packfs("compact", root)
    packfs("compact", root, "--full")
    assert "packfs upgrade" in packfs("config", root, "leaf-files", "64", status=2).stderr
    packfs("copy", root, work / "copy")
    volume.remount()
    assert_holds(root / "written", written)
    assert_holds(root / "imported", imported)
    assert volume.status()["format"] == 1
    for store in volume.store, work / "copy":
        assert (store / "packfs.conf").read_text() == settings
        assert not (store / "leaves").exists()
    volume.check()


@pytest.mark.parametrize("released_format", [2])
def test_the_encrypted_twin_opens_with_its_identity(released, make_volume):
    volume, identity = make_volume(released / "encrypted"), released / "identity.txt"
    assert not volume.try_mount()
    root = volume.mount(f"identity={identity}")
    assert_same_tree(released / "now", root)
    assert_same_tree(released / "then", root / ".packfs/snapshots/then")
    packfs("check", root, "--data")


@pytest.mark.parametrize("released_format", [2])
def test_the_parity_of_a_store_heals_its_containers_and_leaves(released, volume):
    assert volume.leaf_objects()
    for path in volume.containers() + volume.leaf_objects():
        sound = path.read_bytes()
        path.write_bytes(bytes([sound[0] ^ 1]) + sound[1:])
    assert_same_tree(released / "now", volume.mount("ro"))


@every_format
def test_a_store_on_s3_opens(released, released_on_s3, make_volume):
    volume = make_volume(released_on_s3)
    root = volume.mount(f"state={released / 'state'}")
    assert_same_tree(released / "then", root / ".packfs/snapshots/then")
    volume.check()
