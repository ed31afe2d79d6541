"""A mount that is not there must not pass for an empty directory."""

import errno
import os
import shutil
import signal
import threading
from contextlib import suppress

import pytest

from commands import NOBODY, fails_with, in_child, mounts_under, packfs, run
from trees import assert_holds, sample_files, write_files

FILES = sample_files(10)
pytestmark = pytest.mark.root


def assert_dead(path):
    with fails_with(errno.ENOTCONN):
        os.listdir(path)
    with fails_with(errno.ENOTCONN):
        (path / "stray").touch()


def test_replacing_a_dead_mount_leaves_no_gap(volume):
    write_files(volume.mount(), FILES)
    listings = set()
    done = threading.Event()

    def watch():
        while not done.is_set():
            with suppress(OSError):
                listings.add(len(os.listdir(volume.root)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for number in range(8):
            # This makes the kernel forget the root's attributes, so that not even stat works.
            (volume.root / f"new{number}").touch()
            volume.kill()
            volume.mount()
            assert len(mounts_under(volume.root)) == 2
    finally:
        done.set()
        watcher.join()
    assert listings and 0 not in listings


@pytest.mark.parametrize("options", ["", "ro,dev,suid,noexec,sync"])
def test_a_mount_over_a_dead_one_has_the_same_flags(volume, options):
    volume.mount()
    flags = os.statvfs(volume.remount(options)).f_flag
    volume.kill()
    assert os.statvfs(volume.mount(options)).f_flag == flags


@pytest.mark.parametrize("how", ["signal", "umount", "killed again"])
def test_the_dead_mount_goes_with_its_replacement(volume, how):
    volume.mount()
    volume.kill()
    volume.mount()
    if how == "signal":
        volume.signal(signal.SIGTERM)
    elif how == "umount":
        run("umount", volume.root)
    else:
        volume.kill()
        packfs("umount", volume.root)
    volume.expect_clean_exit()


def test_a_dead_mount_stays_when_recovery_is_refused(volume):
    write_files(volume.mount(), FILES)
    volume.kill()
    (volume.store / "packfs.conf").write_text("noise\n")
    assert not volume.try_mount()
    assert_dead(volume.root)


@pytest.mark.parametrize("left", ["dead", "guarded"])
def test_a_store_whose_disk_is_missing_is_not_made_anew(volume, work, left):
    write_files(volume.mount("guard"), FILES)
    volume.kill() if left == "dead" else volume.umount()
    volume.store.rename(work / "away")
    assert "Is its disk mounted?" in packfs("mount", volume.store, volume.root, status=1).stderr
    assert not volume.store.exists()
    (work / "away").rename(volume.store)
    assert_holds(volume.mount(), FILES)


def test_a_guarded_directory_refuses_writers_and_readers(volume):
    write_files(volume.mount("guard"), FILES)
    volume.umount()
    with fails_with(errno.EPERM):
        (volume.root / "stray").touch()

    def list_it():
        with fails_with(errno.EACCES):
            os.listdir(volume.root)

    in_child(list_it, NOBODY)
    assert_holds(volume.mount("guard"), FILES)


def test_a_placeholder_keeps_rsync_from_emptying_a_backup(volume, work):
    write_files(volume.mount("placeholder"), FILES)
    back_up = ["rsync", "-a", "--delete", f"{volume.root}/", work / "backup"]
    run(*back_up)
    volume.signal(signal.SIGTERM)
    assert volume.wait() == 0
    assert run(*back_up, status=None).returncode != 0
    assert_holds(work / "backup", FILES)
    assert "dead" in packfs("status", volume.root, status=1).stdout

    # As after a reboot, with a store that does not open.
    packfs("umount", volume.root)
    assert not mounts_under(volume.root)
    shutil.rmtree(volume.store / "timeline")
    assert not volume.try_mount("placeholder")
    assert_dead(volume.root)
