"""Modes, owners, times, special files, xattrs, ACLs, and what they allow to other users."""

import errno
import os
import socket
import stat

import pytest

from commands import NOBODY, fails_with, in_child, run
from trees import write_files


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def acl(path):
    return run("getfacl", "--omit-header", "--numeric", "--no-effective", path).stdout.split()


@pytest.mark.parametrize("time_ns", [1_234_567_890_123_456_789, -1_500_000_001, 2**33 * 10**9 + 1])
def test_times_keep_their_nanoseconds(volume, root, time_ns):
    write_files(root, {"file": b"data"})
    os.utime(root / "file", ns=(time_ns + 1, time_ns))
    changed_ns = (root / "file").stat().st_ctime_ns
    (volume.remount() / "file").read_bytes()
    status = (root / "file").stat()
    times = (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
    assert times == (time_ns + 1, time_ns, changed_ns)


def test_changes_move_the_modification_time(root):
    write_files(root, {"directory/file": b"data"})
    for path in (root / "directory", root / "directory/file"):
        os.utime(path, (1, 1))
    with open(root / "directory/file", "ab") as file:
        file.write(b"more")
    assert (root / "directory/file").stat().st_mtime > 1
    assert (root / "directory").stat().st_mtime == 1
    (root / "directory/file").unlink()
    assert (root / "directory").stat().st_mtime > 1


@pytest.mark.root
def test_special_files_owners_and_modes_last(volume, root):
    device = os.makedev(300, 70_000)
    os.mknod(root / "character", stat.S_IFCHR | 0o600, device)
    os.mknod(root / "block", stat.S_IFBLK | 0o640, device)
    os.mkfifo(root / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(root / "socket"))
    os.chown(root / "fifo", 3_000_000_000, 42)
    os.chmod(root / "fifo", 0o1604)
    volume.remount()
    found = {path.name: path.lstat() for path in root.iterdir()}
    assert {name: stat.filemode(status.st_mode) for name, status in found.items()} == {
        "character": "crw-------",
        "block": "brw-r-----",
        "fifo": "prw----r-T",
        "socket": "srwxr-xr-x",
    }
    assert found["character"].st_rdev == found["block"].st_rdev == device
    assert (found["fifo"].st_uid, found["fifo"].st_gid) == (3_000_000_000, 42)


def test_extended_attributes(volume, root):
    path = root / "file"
    path.touch()
    values = {"user.empty": b"", "user.bytes": bytes(range(256)), "user.large": b"x" * 65536}
    for name, value in (values | {"user.removed": b"soon"}).items():
        os.setxattr(path, name, value)
    volume.flush()
    os.removexattr(path, "user.removed")
    with fails_with(errno.EEXIST):
        os.setxattr(path, "user.empty", b"again", os.XATTR_CREATE)
    with fails_with(errno.ENODATA):
        os.setxattr(path, "user.removed", b"again", os.XATTR_REPLACE)
    with fails_with(errno.ENODATA):
        os.removexattr(path, "user.removed")
    volume.remount()
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == values


def test_acls_are_inherited_and_follow_the_mode(volume, root):
    (root / "shared").mkdir()
    run("setfacl", "--default", "--modify", "user:1234:rwx,other::-", root / "shared")
    write_files(root, {"shared/below/file": b""})
    file = root / "shared/below/file"
    assert acl(file) == ["user::rw-", "user:1234:rwx", "group::r-x", "mask::rw-", "other::---"]
    assert mode(file) == 0o660  # a default ACL overrides the umask
    file.chmod(0o640)
    volume.remount()
    assert "mask::r--" in acl(file)
    assert "default:user:1234:rwx" in acl(root / "shared/below")
    run("setfacl", "--modify", "mask::rwx", file)
    assert mode(file) == 0o670


@pytest.mark.root
def test_roots_mount_serves_others_by_their_permissions(root):
    def visit():
        assert (root / "public").read_bytes() == (root / "granted").read_bytes() == b"data"
        with fails_with(errno.EACCES):
            (root / "private").read_bytes()
        with fails_with(errno.EACCES):
            (root / "public").write_bytes(b"")
        with fails_with(errno.EACCES):
            (root / "new").touch()
        with fails_with(errno.EPERM):
            (root / "public").chmod(0o777)
        with fails_with(errno.EPERM):
            (root / "sticky/roots").unlink()
        (root / "sticky/mine").touch()

    write_files(root, dict.fromkeys(["public", "private", "granted", "sticky/roots"], b"data"))
    for name, bits in {"private": 0o600, "granted": 0o600, "sticky": 0o1777}.items():
        (root / name).chmod(bits)
    run("setfacl", "--modify", f"user:{NOBODY}:r", root / "granted")
    in_child(visit, NOBODY)
    assert (root / "sticky/mine").stat().st_uid == NOBODY


@pytest.mark.root
def test_a_setgid_directory_hands_down_its_group(root):
    os.chown(root, 0, 42)
    root.chmod(0o2775)
    write_files(root, {"below/file": b""})
    assert (root / "below/file").stat().st_gid == 42
    assert (mode(root / "below"), mode(root / "below/file")) == (0o2755, 0o644)


@pytest.mark.root
@pytest.mark.parametrize("how", ["ab", "wb"])
def test_a_strangers_write_clears_setuid_and_setgid(volume, root, how):
    def write():
        with open(root / "program", how) as file:
            file.write(b"changed" if how == "ab" else b"")

    write_files(root, {"program": b"original"})
    (root / "program").chmod(0o6777)
    in_child(write, NOBODY)
    assert mode(volume.remount() / "program") == 0o777


@pytest.mark.root
def test_chown_clears_setuid(root):
    (root / "program").touch()
    (root / "program").chmod(0o6755)
    os.chown(root / "program", NOBODY, NOBODY)
    assert mode(root / "program") == 0o755
