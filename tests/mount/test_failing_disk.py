"""A disk that fills up, and one whose syncs fail."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from commands import fails_with, injecting, packfs, run, wait_until
from trees import assert_holds, noise, sample_files, sync, write_files
from volume import BUSY

pytestmark = pytest.mark.root

FILES = sample_files(100)


def fill(directory):
    """Writes until the disk is full, and returns the files that were written whole."""
    written = {}
    with fails_with(errno.ENOSPC):
        for number in range(2000):
            file = {str(number): noise(500_000, number)}
            write_files(directory, file)
            written |= file
    (directory / str(number)).unlink(missing_ok=True)
    return written


def wait_for_writing(root, size=1000):
    def succeeds():
        try:
            (root / "resumed").write_bytes(noise(size))
            sync(root)
        except OSError as error:
            assert error.errno in (errno.ENOSPC, errno.EIO), error
            return False
        return True

    wait_until(succeeds, "writing to resume")
    (root / "resumed").unlink()


def failing_syncs(pid):
    return injecting(pid, "fsync,fdatasync", "error=EIO")


def test_a_full_disk_refuses_writes_until_space_returns(volume_on_disk, disk):
    run("fallocate", "--length=250M", disk.root / "ballast")
    root = volume_on_disk.mount(BUSY)
    written = fill(root / "filler")
    assert len(written) > 20
    assert os.statvfs(root).f_bavail * os.statvfs(root).f_frsize < 32 << 20
    assert_holds(root / "filler", written)
    (root / "filler" / written.popitem()[0]).unlink()
    (disk.root / "ballast").unlink()
    wait_for_writing(root, 10 << 20)
    assert_holds(volume_on_disk.remount() / "filler", written)
    volume_on_disk.check()


def test_deleting_frees_a_full_disk(volume_on_disk, disk):
    run("fallocate", "--length=250M", disk.root / "ballast")
    root = volume_on_disk.mount(BUSY)
    write_files(root, FILES)
    fill(root / "filler")
    shutil.rmtree(root / "filler")
    wait_for_writing(root, 10 << 20)
    assert_holds(volume_on_disk.remount(), FILES)
    volume_on_disk.check()


def test_history_is_given_up_before_a_writer_is_refused(volume_on_disk, capfd):
    root = volume_on_disk.mount()
    data = noise(os.statvfs(root).f_bavail * 4096 // 4)
    (root / "file").write_bytes(data[:1000])
    packfs("snapshot", "create", root, "kept")
    for _ in range(8):
        (root / "file").write_bytes(data)
        volume_on_disk.flush()
    assert (root / ".packfs/snapshots/kept/file").read_bytes() == data[:1000]
    assert "history was given up" in capfd.readouterr().err


def test_a_disk_filled_by_another_program(volume_on_disk, disk):
    root = volume_on_disk.mount(BUSY)
    write_files(root / "before", FILES)
    with open(disk.root / "ballast", "wb") as ballast:
        for step in (16 << 20, 4096):
            with fails_with(errno.ENOSPC):
                while True:
                    os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), step)
    with fails_with(errno.ENOSPC):
        (root / "refused").write_bytes(noise(20 << 20))
    packfs("flush", root, status=None)
    assert_holds(root / "before", FILES)
    (disk.root / "ballast").unlink()
    wait_for_writing(root)
    assert_holds(volume_on_disk.remount() / "before", FILES)
    volume_on_disk.check()


def test_a_failed_sync_is_never_reported_as_success(volume):
    root = volume.mount()
    write_files(root / "before", FILES)
    sync(root)
    with open(root / "file", "wb", buffering=0) as file, failing_syncs(volume.worker):
        with fails_with(errno.EIO):
            file.write(b"not durable")
            os.fsync(file.fileno())
        with fails_with(errno.EIO):
            os.fsync(file.fileno())
        packfs("flush", root, status=1)
        assert_holds(root / "before", FILES)
    wait_for_writing(root)
    volume.kill()
    assert_holds(volume.mount() / "before", FILES)
    volume.check()


def test_a_seal_whose_sync_fails_keeps_the_log(volume):
    write_files(volume.mount(), FILES)
    sync(volume.root)
    with failing_syncs(volume.worker):
        assert packfs("flush", volume.root, status=1).stderr
        volume.kill()
    assert_holds(volume.mount(), FILES)
    volume.check()


@pytest.mark.parametrize(
    ("call", "stored", "action"),
    [("fdatasync", "log", sync), ("pread64", "containers", Path.read_bytes)],
)
def test_a_stuck_call_holds_up_no_other_client(volume, call, stored, action):
    write_files(volume.mount(), {"old": noise(1000)})
    root = volume.remount("seal-age=1h")
    (file,) = volume.store.glob(f"{stored}/0*")
    trace = volume.store.with_name("trace")
    with ThreadPoolExecutor() as pool:
        with injecting(volume.worker, call, "delay_enter=1000s", "-P", file, "-o", trace):
            (root / "unsynced").touch()
            stuck = pool.submit(action, root / "old")
            wait_until(lambda: call in trace.read_text(), "the call to begin")
            write_files(root / "other", FILES)
            assert_holds(root / "other", FILES)
            assert not stuck.done()
        stuck.result()
