"""The recipes of docs/sharing.md, and the file handles that NFS rests on."""

import ctypes
import errno
import os
import struct
from contextlib import closing, contextmanager

import pytest

from commands import fails_with, injecting, packfs, run, wait_until
from sharing import Ganesha, NfsFile, Samba
from trees import assert_holds, noise, write_files

pytestmark = pytest.mark.root

LIBC = ctypes.CDLL(None, use_errno=True)


def handle_of(path):
    handle = ctypes.create_string_buffer(struct.pack("I", 128), 136)
    assert LIBC.name_to_handle_at(-100, bytes(path), handle, ctypes.byref(ctypes.c_int()), 0) == 0
    return handle


@contextmanager
def opened_by(handle, root):
    """Gives a path to it."""
    top = os.open(root, os.O_RDONLY)
    file = LIBC.open_by_handle_at(top, handle, os.O_RDONLY)
    os.close(top)
    if file < 0:
        raise OSError(ctypes.get_errno(), "open_by_handle_at")
    try:
        yield f"/proc/self/fd/{file}"
    finally:
        os.close(file)


def test_handles_last_as_long_as_their_files(volume):
    root = volume.mount()
    write_files(root, {"a/b/file": b"old", "gone": b""})
    packfs("snapshot", "create", root, "first")
    names = "a/b", "a/b/file", "gone", ".packfs/snapshots/first/a/b"
    directory, file, gone, past = (handle_of(root / name) for name in names)
    (root / "a/b/file").write_text("new")
    (root / "gone").unlink()
    (root / "a").rename(root / "moved")
    packfs("compact", root, "--full")
    volume.remount()
    (root / "newcomer").touch()

    with opened_by(file, root) as path, open(path) as text:
        (root / "moved/b/file").unlink()
        volume.flush()
        assert text.read() == "new"
    volume.remount()
    with opened_by(directory, root) as path:
        assert os.readlink(path) == f"{root}/moved/b"
    (root / ".packfs").stat()
    with opened_by(past, root) as path, open(f"{path}/file") as text:
        assert (os.readlink(path), text.read()) == (f"{root}/{names[3]}", "old")
    for stale in gone, file:
        with fails_with(errno.ESTALE), opened_by(stale, root):
            pass


def test_with_dirsync_a_name_survives_a_power_cut(volume_on_disk, disk):
    root = volume_on_disk.mount("dirsync")
    for name in "made", "renamed", "deleted":
        (root / name).touch()
    (root / "renamed").rename(root / "to")
    (root / "deleted").unlink()
    disk.cut_power()
    volume_on_disk.kill()
    volume_on_disk.detach()
    disk.restore_power()
    assert sorted(os.listdir(volume_on_disk.mount())) == ["made", "to"]


def test_a_rename_that_cannot_be_synced_fails_and_yet_shows(volume):
    root = volume.mount("dirsync")
    write_files(root, {"from": b"new", "to": b"old"})
    with (
        injecting(volume.worker, "fdatasync", "error=EIO", "-o", os.devnull),
        fails_with(errno.EIO),
    ):
        os.rename(root / "from", root / "to")
    wait_until(lambda: (root / "to").read_text() == "new", "the kernel to learn of it")
    assert not (root / "from").exists()
    volume.flush()


@pytest.mark.servers
def test_nfs(volume, make_volume, work):
    root = volume.mount("dirsync")
    root.chmod(0o777)
    write_files(root, {f"many/{index:0100}": b"" for index in range(1000)})
    # On any filesystem, libnfs 4.0 fails to write over 4 KiB at once by NFS 4.
    (work / "sent").write_bytes(small := noise(3000))
    (root / "large").write_bytes(data := noise(3 << 20))
    with closing(Ganesha(work / "ganesha", root)) as server:
        server.start()
        run("nfs-cp", work / "sent", server.url("small"))
        run("nfs-cp", server.url("large"), work / "received")
        assert (work / "received").read_bytes() == data
        listed = run("nfs-ls", server.url("many")).stdout.splitlines()
        assert sorted(int(line.split()[-1]) for line in listed) == list(range(1000))

        (root / "file").touch()
        (root / "file").chmod(0o666)
        with closing(NfsFile(server, "/file")) as file:
            file.write(0, b"one")
            volume.restart()
            file.write(3, b" two")
            volume.kill_worker()
            assert file.read() == b"one two"

            server.stop()
            volume.umount()
            # This takes the device number that the mount had.
            make_volume(work / "other", work / "beside").mount()
            volume.mount()
            (root / "file").rename(root / "many/moved")
            server.start()
            file.connect(server)
            assert file.inode_and_size() == ((root / "many/moved").stat().st_ino, 7)
    assert (root / "small").read_bytes() == small


@pytest.mark.servers
def test_samba_keeps_acls_and_streams(volume, work):
    root = volume.mount()
    (work / "sent").write_bytes(data := noise(3 << 20))
    (work / "note").write_text("a stream")
    with closing(Samba(work / "samba", root)) as server:
        server.start()
        server.ask("mkdir d; put sent d/first; rename d/first d/file", cwd=work)
        server.ask("put note d/file:note", cwd=work)
        volume.restart()
        server.ask("get d/file received; get d/file:note stream", cwd=work)
    assert (work / "received").read_bytes() == data
    assert (work / "stream").read_text() == "a stream"
    assert {"security.NTACL", "user.DosStream.note:$DATA"} <= set(os.listxattr(root / "d/file"))
    assert_holds(root, {"d/file": data})


def test_the_upper_layer_of_an_overlay(volume, work):
    root, merged = volume.mount(), work / "merged"
    names = "appended", "renamed", "deleted", "emptied/file", "untouched"
    write_files(work / "lower", dict.fromkeys(names, b"lower"))
    for directory in root / "upper", root / "work", merged:
        directory.mkdir()

    @contextmanager
    def overlay():
        layers = f"lowerdir={work}/lower,upperdir={root}/upper,workdir={root}/work"
        run("mount", "-t", "overlay", "overlay", merged, "-o", layers)
        try:
            yield
        finally:
            run("umount", merged)

    with overlay():
        with open(merged / "appended", "a") as file:
            file.write(" and upper")
        (merged / "renamed").rename(merged / "to")
        (merged / "deleted").unlink()
        volume.kill_worker()
        run("rm", "-r", merged / "emptied")
        write_files(merged, {"emptied/new": b"new"})
    volume.remount()
    with overlay():
        kept = dict.fromkeys(["to", "untouched"], b"lower")
        assert_holds(merged, kept | {"appended": b"lower and upper", "emptied/new": b"new"})
    volume.check()
