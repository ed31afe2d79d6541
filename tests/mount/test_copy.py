"""Backups between local stores."""

import json
import os
import random
import subprocess
import time

import pytest

from commands import PACKFS, background, packfs
from trees import assert_holds, noise, read_files, sample_files, write_files
from volume import BUSY


def copy(source, destination, **options):
    return json.loads(packfs("copy", source, destination, "--json", **options).stdout)


def test_a_backup_restores_files_snapshots_and_settings(volume, make_volume, work):
    first, second = sample_files(100), sample_files(100, 2, "more")
    write_files(volume.mount(), first)
    packfs("config", volume.root, "keep", "3d")
    packfs("snapshot", "create", volume.root, "one")
    assert copy(volume.root, work / "backup")["containers"] == 1
    write_files(volume.root, second)
    assert copy(volume.root, work / "backup")["containers"] == 1
    assert copy(volume.root, work / "backup")["containers"] == 0
    packfs("check", work / "backup", "--data")
    packfs("compact", volume.root, "--full")
    write_files(volume.root, {"last": b"only in the log"})
    volume.kill()
    assert copy(volume.store, work / "backup")["removed_containers"] == 2

    packfs("copy", work / "backup", work / "restored")
    restored = make_volume(work / "restored", work / "restored-mount")
    assert_holds(restored.mount(), first | second | {"last": b"only in the log"})
    assert_holds(restored.root / ".packfs/snapshots/one", first)
    assert packfs("config", restored.root, "keep").stdout == "3d\n"
    write_files(restored.root, {"new": b"it takes writes"})
    restored.umount()
    restored.check()


def test_what_is_not_an_untouched_copy_is_refused(volume, make_volume, work):
    write_files(volume.mount(), {"a": b"1"})
    plain = {"copied/photo": b"mine", "log/file": b"mine"}
    write_files(work / "plain", plain)
    other = make_volume(work / "other", work / "other-mount")
    other.mount()
    other.umount()
    assert "another store" in packfs("copy", volume.root, other.store, status=1).stderr
    assert "not empty" in packfs("copy", volume.root, work / "plain", status=1).stderr
    assert_holds(work / "plain", plain)
    assert "overlaps" in packfs("copy", volume.root, volume.root / "backup", status=1).stderr

    backup = make_volume(work / "backup", work / "backup-mount")
    copy(volume.root, backup.store)
    write_files(backup.mount(), {"own": b"2"})
    backup.kill()
    write_files(volume.root, {"b": b"3"})
    assert "of its own" in packfs("copy", volume.root, backup.store, status=1).stderr
    backup.mount()
    assert "in use" in packfs("copy", volume.root, backup.store, status=1).stderr
    backup.umount()
    assert "of its own" in packfs("copy", volume.root, backup.store, status=1).stderr
    assert_holds(backup.mount(), {"a": b"1", "own": b"2"})


def test_a_copy_older_than_the_source_remembers_goes_on(volume, work):
    volume.mount("keep=0,keep-feed=0")
    copy(volume.root, work / "backup")
    for data in b"1", b"2", b"3":
        write_files(volume.root, {"file": data})
        packfs("snapshot", "create", volume.root, "s")
        (volume.root / "file").unlink()
        volume.flush()
        packfs("snapshot", "delete", volume.root, "s")
        packfs("clean", volume.root, "--keep", "0")
    assert " create " not in packfs("log", volume.root).stdout
    write_files(volume.root, {"file": b"4"})
    copy(volume.root, work / "backup")
    assert packfs("cat", work / "backup", "file").stdout == "4"


def test_rot_in_the_source_does_not_reach_the_backup(volume, work):
    packfs("init", volume.store, "-o", "parity=0")
    write_files(volume.mount(), {"file": noise(9000)})
    copy(volume.root, work / "backup")
    packfs("compact", volume.root, "--full")
    with open(volume.containers()[0], "r+b") as container:
        os.pwrite(container.fileno(), b"rot", 2000)
    assert "packfs repair" in packfs("copy", volume.root, work / "backup", status=1).stderr
    packfs("check", work / "backup", "--data")


@pytest.mark.parametrize("parity", [0, 2])
def test_verify_mends_a_backup_that_has_rotted(volume, work, parity):
    packfs("init", volume.store, "-o", f"parity={parity}")
    write_files(volume.mount(), {"file": noise(9000)})
    copy(volume.root, work / "backup")
    with open(next(work.glob("backup/containers/*")), "r+b") as container:
        os.pwrite(container.fileno(), b"rot", 2000)
    packfs("copy", volume.root, work / "backup", "--verify")
    packfs("check", work / "backup", "--data")


def test_copies_killed_beside_a_repacking_writer_are_always_whole(volume, work):
    rng = random.Random(1)
    volume.mount(BUSY + ",merge-count=2")
    backup, states = work / "backup", [{}]
    started = time.monotonic()
    copy(volume.root, backup)
    seconds = time.monotonic() - started
    for turn in range(8):
        files = {f"d/{rng.randrange(30)}": noise(60_000, rng.random()) for _ in range(10)}
        for name, data in files.items():
            write_files(volume.root, {name: data})
            volume.flush()
        states.append(states[-1] | files)
        with (
            background(PACKFS, "compact", volume.root, "--full", stdout=subprocess.DEVNULL),
            background(PACKFS, "copy", volume.root, backup, stdout=subprocess.DEVNULL) as copying,
        ):
            if turn % 2:
                assert copying.wait(60) == 0
            else:
                time.sleep(rng.uniform(0, 3 * seconds))
        packfs("export", backup, work / f"out{turn}")
        assert read_files(work / f"out{turn}") in (states[-1:] if turn % 2 else states[-2:])
    packfs("check", backup, "--data")
