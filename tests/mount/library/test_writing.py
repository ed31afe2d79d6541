"""put_many, on stores that are mounted and on those that are not."""

import errno
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import packfs
import pytest
from packfs import batches

from commands import PACKFS, background, fails_with, run, wait_until
from commands import packfs as command
from trees import assert_holds, noise, sample_files


@pytest.fixture(params=["mounted", "alone"])
def writer(request, volume):
    with packfs.open(volume.mount() if request.param == "mounted" else volume.store, "w") as store:
        yield store
    volume.check()


def test_files_are_there_when_it_returns(writer, volume):
    files = sample_files(700) | {os.fsdecode(b"\xff"): b"", "large": noise(40 << 20)}
    writer.put_many({"large": b"replaced"})
    before = writer.position
    writer.put_many(random.Random(1).sample(sorted(files.items()), len(files)))
    if volume.pid:
        volume.kill()
    assert dict(writer.scan()) == files
    assert {each.path for each in writer.changes(since=before) if each.type == "file"} == set(files)
    assert_holds(volume.mount(), files)
    assert (volume.root / "large").stat().st_mode == 0o100644
    assert abs((volume.root / "large").stat().st_mtime - time.time()) < 100


def test_a_mounts_readers_see_them_at_once(volume):
    root = volume.mount()
    (root / "old").write_bytes(b"cached")
    assert (root / "old").read_bytes() and not (root / "new").exists() and os.listdir(root)
    with packfs.open(root, "w") as store:
        store.put_many({"old": b"replaced", "new": b"new"})
        assert_holds(root, {"old": b"replaced", "new": b"new"})
        store.remove("old")
        assert_holds(root, {"new": b"new"})
        volume.umount()
        store.put_many({"after": b""})
    assert_holds(volume.mount(), {"new": b"new", "after": b""})


def test_paths_and_buffers_as_people_give_them(writer, monkeypatch):
    def reusing():
        buffer = bytearray(1)
        for i in range(50):
            buffer[0] = i
            yield f"n/{i}", buffer

    monkeypatch.setattr(batches, "PORTION_BYTES", 5000)
    writer.put_many(reusing())
    writer.put_many(
        [("/a//b", b"1"), (b"./a/b", memoryview(b"23")[1:]), ("e/f/", b""), ("a/", b"")]
    )
    assert dict(writer.scan()) == {f"n/{i}": bytes([i]) for i in range(50)} | {"a/b": b"3"}
    assert writer.stat("e/f").is_dir()
    with pytest.raises(TypeError):
        writer.put_many({"text": "not bytes"})


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("d", errno.EISDIR),
        ("empty", errno.EISDIR),
        ("", errno.EISDIR),
        ("d/f/g/h", errno.ENOTDIR),
        ("d/f/", errno.EEXIST),
        ("../out", errno.EINVAL),
        (".packfs/x", errno.EPERM),
        ("n" * 256, errno.ENAMETOOLONG),
    ],
)
def test_a_bad_path_is_refused_and_harms_nothing(writer, path, code):
    writer.put_many({"d/f": b"kept", "empty/": b""})
    with fails_with(code):
        writer.put_many({path: b""})
    assert dict(writer.scan()) == {"d/f": b"kept"} and writer.stat("empty").is_dir()


def test_other_refusals(writer, volume):
    writer.put_many({"f": b"kept"})
    with fails_with(errno.EEXIST):
        writer.put_many({"f": b"new"}, replace=False)
    with fails_with(errno.ENOENT):
        writer.remove("f", "none")
    with fails_with(errno.EROFS):
        packfs.open(volume.store).put_many({"g": b""})
    with fails_with(errno.ENOTEMPTY):
        packfs.open(volume.store.parent, "w")
    with pytest.raises(OSError, match="lies in the directory of the store"):
        packfs.open(volume.store / "inside", "w")
    command("config", volume.store, "quota-files", "1")
    with fails_with(errno.EDQUOT):
        writer.put_many({"g": b""})
    assert dict(writer.scan()) == {"f": b"kept"}


def put_some(store, number):
    for batch in range(5):
        store.put_many({f"{number}/{batch}/{i}": b"x" for i in range(100)})


def test_processes_take_turns(writer):
    with multiprocessing.get_context("forkserver").Pool(3) as pool:
        pool.starmap(put_some, [(writer, number) for number in range(3)])
    writer.refresh()
    assert len(list(writer.scan())) == 1500


def put_for_ever(target, acknowledged):
    with packfs.open(target, "w") as store:
        while True:
            number = acknowledged.value
            store.put_many((f"{number}/{i}", noise(3000, i)) for i in range(200))
            acknowledged.value += 1


def test_a_killed_writer_leaves_whole_files_or_none(volume):
    context, dice = multiprocessing.get_context("forkserver"), random.Random(1)
    acknowledged = context.RawValue("i")
    for _ in range(6):
        (child := context.Process(target=put_for_ever, args=(volume.store, acknowledged))).start()
        before = acknowledged.value
        wait_until(lambda before=before: acknowledged.value > before, "a batch")
        time.sleep(dice.random() / 20)
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        found = dict(packfs.open(volume.store).scan())
        assert len(found) >= 200 * acknowledged.value
        assert all(data == noise(3000, int(path.split("/")[1])) for path, data in found.items())
    volume.check()


@pytest.mark.root
@pytest.mark.parametrize("mounted", [False, True])
def test_what_was_put_survives_a_power_cut(disk, volume_on_disk, mounted):
    volume, files = volume_on_disk, sample_files(300)
    with packfs.open(volume.mount() if mounted else volume.store, "w") as store:
        store.put_many(files)
        disk.cut_power()
    if mounted:
        volume.kill()
    disk.restore_power()
    assert_holds(volume.mount(), files)


def test_a_remote_mount_has_uploaded_them(minio, reach, host):
    volume = host("writer", url := reach(minio))
    packfs.open(url, "w").put_many({"f": b"sent"})
    assert (volume.root / "f").read_bytes() == b"sent"
    assert (host("reader", url, "ro").root / "f").read_bytes() == b"sent"


def test_a_read_only_mount_is_not_written_through(volume):
    packfs.open(volume.store, "w")
    with fails_with(errno.EROFS):
        packfs.open(volume.mount("ro"), "w")


def test_the_child_of_a_killed_writer_does_not_keep_the_lock(work):
    script = """if True:
        import os, packfs, pathlib, sys, threading
        files = [(str(i), b"x") for i in range(200_000)]
        store = packfs.open("store", "w")
        threading.Thread(target=store.put_many, args=[files]).start()
        while not list(pathlib.Path("store").glob("containers/*")):
            pass
        if os.fork():
            os.kill(os.getpid(), 9)
        sys.stdin.read()
        os._exit(0)
    """
    with background(sys.executable, "-c", script, cwd=work, stdin=subprocess.PIPE) as writer:
        assert writer.wait(60) == -9
        run(PACKFS, "flush", work / "store", timeout=30)
