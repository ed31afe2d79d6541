"""Mounting, unmounting, and the mounts that are refused."""

import errno
import mmap
import os
import shutil
import signal
import stat

import pytest

from commands import NOBODY, PACKFS, fails_with, in_child, mounts_under, packfs, run, wait_until
from trees import assert_holds, noise, sample_files, write_files

FILES = sample_files(60)


def refused(store, mountpoint, *flags):
    message = packfs("mount", store, mountpoint, *flags, status=1).stderr
    assert not mounts_under(mountpoint)
    return message


def test_mount_returns_when_usable_and_umount_when_committed(volume):
    write_files(volume.mount_detached(), FILES)
    packfs("umount", volume.root)
    status = volume.status()
    assert (status["mounted"], status["unsealed_bytes"], status["files"]) == (False, 0, len(FILES))
    assert stat.S_IMODE(volume.store.stat().st_mode) == 0o700
    assert not os.listdir(volume.root)


def test_paths_may_be_relative(volume, work):
    packfs("mount", "./store", "mount/", "-o", "log=packfs.log", cwd=work)
    write_files(volume.root, FILES)
    packfs("umount", "mount", cwd=work)
    assert (work / "packfs.log").exists()
    assert_holds(volume.mount(), FILES)


def test_mounting_over_a_dead_mount_recovers_it(volume):
    write_files(volume.mount_detached(), FILES)
    volume.kill()
    with fails_with(errno.ENOTCONN):
        os.statvfs(volume.root)
    assert_holds(volume.mount_detached(), FILES)
    volume.umount()


def test_umount_clears_a_dead_mount(volume):
    write_files(volume.mount(), FILES)
    volume.kill()
    packfs("umount", volume.root)
    assert not mounts_under(volume.root)
    assert_holds(volume.mount(), FILES)


def test_a_second_writer_is_told_who_holds_the_store(volume, work):
    write_files(volume.mount(), FILES)
    assert str(volume.pid) in refused(volume.store, work / "second")
    assert_holds(volume.root, FILES)


def test_a_directory_that_is_no_store_is_refused_untouched(volume):
    write_files(volume.store, {"precious": b"data"})
    before = volume.store.stat()
    assert str(volume.store) in refused(volume.store, volume.root)
    after = volume.store.stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert_holds(volume.store, {"precious": b"data"})


def test_an_empty_directory_becomes_a_private_store(volume):
    volume.store.mkdir(0o755)
    volume.mount()
    assert stat.S_IMODE(volume.store.stat().st_mode) == 0o700


def test_lost_and_found_does_not_count(volume):
    (volume.store / "lost+found").mkdir(parents=True)
    assert os.listdir(volume.mount()) == []


def test_a_mountpoint_that_is_not_empty_is_refused(volume):
    write_files(volume.root, {"precious": b"data"})
    assert str(volume.root) in refused(volume.store, volume.root)
    assert not volume.store.exists()


@pytest.mark.parametrize(
    "store, mountpoint", [("a", "a"), ("a", "a/mount"), ("a/store", "a"), ("link/store", "a")]
)
def test_a_mountpoint_that_overlaps_its_store_is_refused(work, store, mountpoint):
    (work / "a").mkdir()
    (work / "link").symlink_to("a")
    assert str(work) in refused(work / store, work / mountpoint)
    assert not os.listdir(work / "a")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_cleanly(volume, number):
    write_files(volume.mount(), FILES)
    volume.signal(number)
    volume.expect_clean_exit()
    assert volume.status()["unsealed_bytes"] == 0
    assert_holds(volume.mount(), FILES)


def test_a_signal_keeps_what_shared_mappings_have_changed(volume):
    files = {str(number): noise(1 << 20, number) for number in range(8)}
    root = volume.mount()
    write_files(root, {name: bytes(len(data)) for name, data in files.items()})

    def change_and_stop_the_daemon():
        mappings = []
        for name in files:
            with open(root / name, "r+b") as file:
                mappings.append(mmap.mmap(file.fileno(), 0))
        for mapping, data in zip(mappings, files.values(), strict=True):
            mapping[:] = data
        volume.signal(signal.SIGTERM)
        wait_until(lambda: not mounts_under(root), "the unmount")

    in_child(change_and_stop_the_daemon)
    volume.expect_clean_exit()
    assert_holds(volume.mount(), files)


def test_a_plain_umount_finishes_cleanly(volume):
    write_files(volume.mount(), FILES)
    run("umount", volume.root)
    volume.expect_clean_exit()
    assert volume.status()["unsealed_bytes"] == 0
    assert_holds(volume.mount(), FILES)


@pytest.mark.parametrize("unmount", [[PACKFS, "umount"], ["fusermount3", "-u"]])
def test_a_remount_needs_no_sleep(volume, unmount):
    files = {}
    for number in range(4):
        assert_holds(volume.mount_detached(), files)
        batch = sample_files(200, seed=number, top=str(number))
        write_files(volume.root, batch)
        files |= batch
        run(*unmount, volume.root)
    assert_holds(volume.mount(), files)


def test_a_busy_mount_stays_mounted(volume):
    with open(volume.mount() / "open", "wb", buffering=0) as file:
        assert str(volume.root) in packfs("umount", volume.root, status=1).stderr
        file.write(b"still served")
    assert_holds(volume.remount(), {"open": b"still served"})


def test_a_read_only_mount_reads_and_refuses_writes(volume):
    write_files(volume.mount(), FILES)
    root = volume.remount("ro")
    assert os.statvfs(root).f_flag & os.ST_RDONLY
    with fails_with(errno.EROFS):
        (root / "new").touch()
    with fails_with(errno.EROFS):
        (root / next(iter(FILES))).unlink()
    assert_holds(root, FILES)


@pytest.mark.root
def test_an_unprivileged_user_can_mount(work):
    # /dev/fuse may be closed to users, so this one gets a node of its own in a private namespace.
    as_nobody = f"""
        mount -t tmpfs none devices
        mknod -m 666 devices/fuse c 10 229
        mount --bind devices/fuse /dev/fuse
        exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups sh -ec "$1"
    """
    session = """
        ./packfs mount store mount
        cp -r tree mount/
        ./packfs umount mount
        ./packfs mount store mount
        diff -r tree mount/tree
        ./packfs check mount --data
        stat -c owner=%u mount/tree
        ./packfs umount mount
        ./packfs mount store mount -o guard
        kill -9 $(./packfs status mount | sed -n 's/.* by process //p')
        until ./packfs doctor store mount | grep -q dead; do sleep 0.01; done
        ./packfs mount store mount
        diff -r tree mount/tree
        ./packfs umount mount
        if ls mount || touch mount/stray; then exit 1; fi
    """
    write_files(work, FILES)
    shutil.copy(PACKFS, work / "packfs")
    (work / "devices").mkdir()
    os.chown(work, NOBODY, NOBODY)
    # The end of the process namespace ends a daemon that a failure leaves behind.
    unshare = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
    done = run(*unshare, "sh", "-ec", as_nobody, "sh", session, cwd=work)
    assert f"owner={NOBODY}" in done.stdout
