"""What POSIX promises of a file's contents."""

import errno
import fcntl
import mmap
import os
import random

import pytest

from commands import fails_with, in_child, packfs, run
from trees import assert_holds, noise, write_files

MIB = 1 << 20


def drop_cache(file):
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("span", [50_000, 9 * MIB])
def test_writes_and_truncations_anywhere(volume, root, span):
    rng = random.Random(span)
    model = bytearray()
    with open(root / "file", "w+b", buffering=0) as file:
        for step in range(120):
            offset = rng.randrange(span)
            model.extend(bytes(max(0, offset - len(model))))
            if rng.random() < 0.15:
                file.truncate(offset)
                del model[offset:]
            else:
                data = rng.randbytes(rng.randint(1, span // 30))
                os.pwrite(file.fileno(), data, offset)
                model[offset : offset + len(data)] = data
            if step % 20 == 0:
                volume.flush()
                drop_cache(file)
                assert_holds(root, {"file": model})
    assert_holds(volume.remount(), {"file": model})


def test_open_flags(volume, root):
    write_files(root, {"truncated": b"old and long", "appended": b"one"})
    volume.flush()
    (root / "truncated").write_bytes(b"new")
    with open(root / "appended", "ab", buffering=0) as file:
        file.seek(0)
        file.write(b" two")
    with fails_with(errno.EEXIST):
        os.open(root / "appended", os.O_CREAT | os.O_EXCL)
    assert_holds(volume.remount(), {"truncated": b"new", "appended": b"one two"})


def test_a_temporary_file_gets_a_name_or_leaves_nothing(volume, root):
    top = os.open(root, os.O_RDONLY)
    kept, lost = (os.open(root, os.O_TMPFILE | os.O_RDWR, 0o666) for _ in range(2))
    for file in kept, lost:
        os.write(file, b"sealed")
    volume.flush()
    volume.kill_worker()
    os.write(kept, b", and logged")
    assert (os.listdir(root), os.fstat(kept).st_nlink) == ([], 0)
    os.link(f"/proc/self/fd/{kept}", "named", dst_dir_fd=top)
    assert (os.fstat(kept).st_nlink, os.fstat(kept).st_mode) == (1, 0o100644)
    for each in top, kept, lost:
        os.close(each)
    volume.kill_worker()
    assert_holds(volume.remount(), {"named": b"sealed, and logged"})
    assert volume.status()["files"] == 1
    assert packfs("changes", root, "--since", "0").stdout == "created\tnamed\n"


@pytest.mark.parametrize("sealed", [False, True])
def test_a_file_unlinked_while_open_lives_on(volume, root, sealed):
    data = noise(300_000)
    with open(root / "file", "w+b", buffering=0) as file:
        file.write(data)
        if sealed:
            volume.flush()
        (root / "file").unlink()
        assert os.listdir(root) == []
        volume.flush()
        file.write(b"more")
        volume.flush()
        drop_cache(file)
        assert os.fstat(file.fileno()).st_nlink == 0
        assert os.pread(file.fileno(), MIB, 0) == data + b"more"
    volume.remount()
    assert volume.status()["logical_bytes"] == 0


def test_a_shared_mapping_is_written_back(volume, root):
    def write_after_close():
        with open(root / "file", "r+b") as file:
            mapping = mmap.mmap(file.fileno(), 0)
        mapping[5000:5005] = b"hello"
        volume.flush()
        assert (root / "file").read_bytes()[5000:5005] == b"hello"
        mapping.flush()

    write_files(root, {"file": b"." * 10_000})
    volume.remount()
    in_child(write_after_close)
    assert_holds(volume.remount(), {"file": b"." * 5000 + b"hello" + b"." * 4995})


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_locks_exclude_other_processes(root, lock):
    def take():
        with open(root / "file", "wb") as other:
            lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def be_refused():
        with fails_with(errno.EAGAIN):
            take()

    with open(root / "file", "wb") as file:
        lock(file, fcntl.LOCK_EX)
        in_child(be_refused)
    in_child(take)


def test_a_huge_sparse_file_stays_sparse(volume, root):
    far = 1 << 40
    with open(root / "file", "wb") as file:
        os.pwrite(file.fileno(), noise(8192), far)
        file.truncate(2 * far)
    for _ in ("in the log", "in a container"):
        with open(root / "file", "rb") as file:
            assert os.lseek(file.fileno(), 0, os.SEEK_DATA) == far
            assert os.lseek(file.fileno(), far, os.SEEK_HOLE) == far + 8192
            with fails_with(errno.ENXIO):
                os.lseek(file.fileno(), far + 8192, os.SEEK_DATA)
            assert os.pread(file.fileno(), 8200, far - 4) == bytes(4) + noise(8192) + bytes(4)
            assert os.fstat(file.fileno()).st_blocks == 8192 // 512
        volume.remount()


def test_punching_a_hole(volume, root):
    data = noise(3 * MIB)
    write_files(root, {"file": data})
    volume.flush()
    run("fallocate", "--punch-hole", "--offset", MIB, "--length", MIB, root / "file")
    assert_holds(volume.remount(), {"file": data[:MIB] + bytes(MIB) + data[2 * MIB :]})
    with open(root / "file", "rb") as file:
        assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) == MIB
        assert os.fstat(file.fileno()).st_blocks == 2 * MIB // 512


@pytest.mark.parametrize("mode", ["wb", "ab", "w+b"])
def test_allocating_grows_a_file_and_reserves_nothing(root, mode):
    with open(root / "file", mode, buffering=0) as file:
        file.write(b"start")
        for offset, length in (0, 2), (3, MIB), (0, 10):
            os.posix_fallocate(file.fileno(), offset, length)
        assert os.fstat(file.fileno()).st_blocks == 1
        with fails_with(errno.EFBIG):
            os.posix_fallocate(file.fileno(), 1 << 62, 1 << 62)
    assert (root / "file").read_bytes() == b"start" + bytes(MIB - 2)
    assert "supported" in run("fallocate", "--keep-size", "-l1G", root / "file", status=1).stderr


def test_copy_file_range(volume, root):
    data = noise(500_000)
    write_files(root, {"from": data})
    volume.flush()
    with open(root / "from", "rb") as source, open(root / "to", "wb") as target:
        assert os.copy_file_range(source.fileno(), target.fileno(), 300_000, 7, 10) == 300_000
    (root / "from").write_bytes(b"changed")
    assert_holds(volume.remount(), {"from": b"changed", "to": bytes(10) + data[7:300_007]})


def test_statfs_reports_the_disk_below(volume, root):
    ours, below = os.statvfs(root), os.statvfs(volume.store)
    assert 0 < ours.f_bavail <= ours.f_bfree <= ours.f_blocks
    assert ours.f_blocks * ours.f_frsize == pytest.approx(below.f_blocks * below.f_frsize, rel=0.1)
    assert ours.f_namemax == 255
