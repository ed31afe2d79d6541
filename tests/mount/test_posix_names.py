"""What POSIX promises of names, links and directories."""

import ctypes
import errno
import os
import subprocess

import pytest

from commands import background, fails_with
from trees import assert_holds, write_files

NOREPLACE, EXCHANGE, WHITEOUT = 1, 2, 4


def renameat2(source, target, flags):
    at_cwd = -100
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(at_cwd, bytes(source), at_cwd, bytes(target), flags) != 0:
        raise OSError(ctypes.get_errno(), "renameat2")


def test_hard_links_share_one_file(volume, root):
    write_files(root, {"a/first": b"one"})
    os.link(root / "a/first", root / "second")
    os.link(root / "second", root / "third")
    volume.flush()
    (root / "second").write_bytes(b"two")
    (root / "a/first").unlink()
    assert_holds(volume.remount(), {"second": b"two", "third": b"two"})
    assert (root / "second").samefile(root / "third")
    assert (root / "second").stat().st_nlink == 2


def test_symlinks_keep_any_target(volume, root):
    targets = {"dangling": "no/such", "longest": "x" * 4095, "bytes": os.fsdecode(b"\xff\n")}
    for name, target in targets.items():
        os.symlink(target, root / name)
    volume.remount()
    assert {name: os.readlink(root / name) for name in targets} == targets
    assert (root / "longest").lstat().st_size == 4095


def test_a_name_is_any_bytes(volume, root):
    names = [b"a" + bytes([byte]) for byte in range(1, 256) if byte != ord("/")]
    files = {os.fsdecode(name): name for name in [*names, b"\xff" * 255, b" ", b"-", b"..."]}
    write_files(root, files)
    with fails_with(errno.ENAMETOOLONG):
        (root / ("n" * 256)).touch()
    assert_holds(volume.remount(), files)


def test_one_name_is_reserved_and_only_at_the_top(root):
    write_files(root, {"below/.packfs": b"fine"})
    with pytest.raises(OSError):
        os.rename(root / "below/.packfs", root / ".packfs")
    assert_holds(root, {"below/.packfs": b"fine"})


def test_rename_replaces_files_and_empty_directories(volume, root):
    write_files(root, {"a": b"a", "b": b"b", "from/inner/c": b"c", "full/d": b"d"})
    (root / "full/empty").mkdir()
    volume.flush()
    os.rename(root / "a", root / "b")
    with fails_with(errno.ENOTEMPTY):
        os.rename(root / "from", root / "full")
    with fails_with(errno.ENOTEMPTY):
        os.rmdir(root / "full")
    os.rename(root / "from/inner", root / "full/empty")
    assert_holds(volume.remount(), {"b": b"a", "full/empty/c": b"c", "full/d": b"d"})
    assert [(root / name).stat().st_nlink for name in (".", "from", "full")] == [4, 2, 3]


def test_a_rename_can_leave_a_whiteout(volume, root):
    write_files(root, {"file": b"file", "other": b"replaced"})
    renameat2(root / "file", root / "other", WHITEOUT)
    left = (volume.remount() / "file").stat()
    assert (left.st_mode, left.st_rdev, (root / "other").read_text()) == (0o20000, 0, "file")


def test_rename_flags(volume, root):
    write_files(root, {"file": b"file", "up/directory/inner": b"inner"})
    with fails_with(errno.EEXIST):
        renameat2(root / "file", root / "up/directory/inner", NOREPLACE)
    renameat2(root / "file", root / "moved", NOREPLACE)
    renameat2(root / "moved", root / "up/directory", EXCHANGE)
    assert_holds(volume.remount(), {"moved/inner": b"inner", "up/directory": b"file"})
    assert [(root / name).stat().st_nlink for name in (".", "up")] == [4, 2]


def test_inode_numbers_last_and_are_not_reused(volume, root):
    write_files(root, {"kept": b"", "deleted": b""})
    kept, deleted = ((root / name).stat().st_ino for name in ("kept", "deleted"))
    (root / "deleted").unlink()
    os.rename(root / "kept", root / "renamed")
    volume.remount()
    (root / "new").touch()
    listed = {entry.name: entry.inode() for entry in os.scandir(root)}
    assert listed["renamed"] == (root / "renamed").stat().st_ino == kept
    assert listed["new"] not in (kept, deleted)


def test_a_listing_stays_right_while_the_directory_changes(volume, root):
    names = [f"{i * 7919 % 3001}" for i in range(3000)]
    write_files(root, dict.fromkeys(names, b""))
    staying, leaving = names[::2], names[1::2]
    seen = []
    for entry in os.scandir(root):
        seen.append(entry.name)
        if leaving:
            (root / leaving.pop()).unlink()
            (root / f"new{len(seen)}").touch()
        if len(seen) == 700:
            volume.flush()
    assert len(seen) == len(set(seen))
    assert set(staying) <= set(seen)
    assert root.stat().st_size == len(os.listdir(root)) == 3000


def test_inotify_sees_local_writers(root):
    command = ["inotifywait", "-mt20", "-e", "close_write,moved_to", "--format", "%e %f", root]
    with background(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
        assert any(b"established" in line for line in watcher.stderr)
        (root / "part").write_bytes(b"data")
        os.rename(root / "part", root / "done")
        events = [watcher.stdout.readline() for _ in range(2)]
    assert events == [b"CLOSE_WRITE,CLOSE part\n", b"MOVED_TO done\n"]
