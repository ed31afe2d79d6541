"""The settings quota-bytes and quota-files."""

import errno
import os

from commands import fails_with, packfs, run
from trees import assert_holds, noise, sample_files, write_files


def df(root, fields):
    return [int(word) for word in run("df", "-B1", f"--output={fields}", root).stdout.split()[-2:]]


def test_bytes_beyond_the_quota_are_refused_and_deletes_go_on(volume):
    root = volume.mount()
    packfs("config", root, "quota-bytes", "1M")
    write_files(root, files := {name: noise(256 << 10) for name in "abcd"})
    assert df(root, "size,avail") == [1 << 20, 0]
    with fails_with(errno.EDQUOT), open(root / "a", "ab", buffering=0) as file:
        file.write(b"x")
    with fails_with(errno.EDQUOT):
        os.truncate(root / "a", 1 << 30)

    packfs("config", root, "quota-bytes", "600K")
    with open(volume.remount() / "a", "r+b") as file:
        file.write(files["a"])
    assert_holds(root, files)
    (root / "a").rename(root / "b")
    (root / "c").unlink()
    volume.flush()
    (root / "e").write_bytes(bytes(80 << 10))
    assert df(root, "used,avail") == [592 << 10, 8 << 10]


def test_a_deleted_file_that_is_still_written_meets_the_quota(volume):
    with open(volume.mount("quota-bytes=1M") / "log", "wb", buffering=0) as log:
        (volume.root / "log").unlink()
        log.write(bytes(1 << 20))
        with fails_with(errno.EDQUOT):
            log.write(b"x")


def test_a_mirror_may_shrink_a_store_that_is_over_its_quota(volume, work):
    write_files(work / "source", {"a": bytes(5000), "b": bytes(5000)})
    packfs("import", work / "source", volume.store)
    packfs("config", volume.store, "quota-bytes", "1K")
    (work / "source/a").unlink()
    (work / "source/c").write_bytes(b"c")
    packfs("import", work / "source", volume.store, "--delete")
    assert packfs("ls", volume.store).stdout == "b\nc\n"


def test_files_beyond_the_quota_are_refused_by_every_way_in(volume, work):
    root = volume.mount("quota-files=3")
    write_files(root, files := {"d/a": b"a", "d/b": b"b"})
    assert df(root, "itotal,iavail") == [3, 0]
    for make in (root / "x").touch, (root / "x").mkdir, lambda: (root / "x").symlink_to("d"):
        with fails_with(errno.EDQUOT):
            make()
    write_files(work / "source", sample_files(5))
    assert "quota-files" in packfs("import", work / "source", root, status=1).stderr
    assert_holds(root, files)
    (root / "d/a").unlink()
    (root / "x").touch()
    volume.check()
