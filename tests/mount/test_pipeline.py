"""From a write, through the log, into containers, and back."""

import os
import time
from pathlib import Path

from commands import background, run, wait_until
from trees import assert_holds, noise, read_files, sample_files, write_files
from volume import BUSY


def test_a_tree_lands_in_a_few_small_objects(volume):
    files = sample_files(3000)
    write_files(volume.mount(), files)
    assert_holds(volume.root, files)
    assert_holds(volume.remount(), files)
    volume.umount()
    stored = read_files(volume.store)
    assert len(stored) < 50
    assert sum(map(len, stored.values())) < sum(map(len, files.values())) / 2


def test_tar_extracts_the_containers(volume, work):
    files = sample_files(200) | {"long/" + "n" * 200: b"pax", "empty": b"", "big": noise(3 << 20)}
    write_files(volume.mount(), files)
    volume.flush()
    later = sample_files(100, seed=2, top="later") | {"empty": b"no longer"}
    write_files(volume.root, later)
    volume.umount()
    (work / "out").mkdir()
    for container in volume.containers():
        assert run("tar", "-tf", container).stderr == ""
        run("tar", "-xf", container, "-C", work / "out")
    assert_holds(work / "out", files | later)


def test_an_idle_mount_writes_nothing_and_does_not_spin(volume):
    def activity():
        files = {path: path.stat() for path in volume.store.rglob("*")}
        times = Path(f"/proc/{volume.worker}/stat").read_text().rpartition(")")[2].split()[11:13]
        seconds = sum(map(int, times)) / os.sysconf("SC_CLK_TCK")
        return {path: (each.st_size, each.st_mtime_ns) for path, each in files.items()}, seconds

    files = sample_files(20)
    write_files(volume.mount("seal-age=1s"), files)
    volume.flush()
    time.sleep(1.5)
    commit = volume.status()["last_commit"]
    stored, cpu_seconds = activity()
    assert_holds(volume.root, files)
    time.sleep(2.5)
    assert activity()[0] == stored
    assert activity()[1] - cpu_seconds < 0.5
    volume.flush()
    volume.remount()
    assert volume.status()["last_commit"] == commit
    assert len(volume.containers()) == 1


def test_sealing_by_age(volume):
    write_files(volume.mount("seal-age=1s"), {"a": b"a little"})
    wait_until(lambda: volume.status()["unsealed_bytes"] == 0, "the seal")
    assert len(volume.containers()) == 1


def test_sealing_by_size(volume):
    write_files(volume.mount("seal-age=1h,seal-size=1M"), {"small": noise(100_000)})
    time.sleep(1.2)
    assert not volume.containers()
    write_files(volume.root, {f"f{i}": noise(100_000, i) for i in range(15)})
    wait_until(volume.containers, "the seal")


def test_a_writer_that_outruns_sealing_is_not_failed(volume):
    files = {f"f{i}": noise(500_000, i) for i in range(120)}
    write_files(volume.mount(BUSY), files)
    assert_holds(volume.remount(), files)


def test_changing_a_large_file_stores_only_the_change(volume):
    data = bytearray(noise(20 << 20))
    write_files(volume.mount("repack=off"), {"large": data})
    volume.flush()
    before = set(volume.containers())
    with open(volume.root / "large", "r+b", buffering=0) as file:
        for offset in (12345, 9 << 20, len(data)):
            os.pwrite(file.fileno(), b"changed", offset)
            data[offset : offset + 7] = b"changed"
    volume.flush()
    assert sum(path.stat().st_size for path in set(volume.containers()) - before) < 100_000
    assert_holds(volume.remount(), {"large": data})


def test_a_kill_during_untar_leaves_finished_files_whole(volume, work):
    files = sample_files(4000)
    write_files(work, files)
    run("tar", "-cf", work / "tree.tar", "-C", work, "--no-recursion", *files)
    archive = (work / "tree.tar").read_bytes()
    root = volume.mount(BUSY)
    os.mkfifo(work / "pipe")
    with background("tar", "-xf", work / "pipe", "-C", root), open(work / "pipe", "wb", 0) as pipe:
        # The rest is held back, so tar cannot finish however fast it is.
        pipe.write(archive[: len(archive) * 3 // 4])
        volume.kill()
    found = read_files(volume.mount())
    finished = list(files)[: len(found) - 1]
    # Three quarters went in, of which tar and the pipe can hold only a few files.
    assert 2800 < len(finished) < 3200
    assert [name for name in finished if found[name] != files[name]] == []
    volume.check()
