"""A mount outlives its worker. PACKFS_KILLS says how often the model's test kills that."""

import errno
import fcntl
import mmap
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import volume as volume_module
from commands import PACKFS, background, injecting, packfs, run, wait_until
from trees import assert_holds, sample_files, write_files
from volume import BUSY

KILLS = int(os.environ.get("PACKFS_KILLS", 60))


class Producer:
    """Changes a directory at random. A lost or repeated change fails, or shows in `files`."""

    def __init__(self, top, seed):
        self.top, self.rng, self.files, self.steps = top, random.Random(seed), {}, 0
        top.mkdir()

    def step(self):
        self.steps += 1
        names, new = list(self.files), f"f{self.steps}"
        if len(names) < 5 or (len(names) < 40 and self.rng.random() < 0.2):
            with open(self.top / new, "xb", buffering=0) as file:
                file.write(self.files.setdefault(new, bytearray(self.noise())))
            return
        work = [self.append] * 3 + [self.rename, self.unlink, self.link, self.read, self.map]
        self.rng.choice([*work, self.truncate, self.list, self.adopt])(self.rng.choice(names), new)

    def noise(self):
        return self.rng.randbytes(self.rng.choice([1, 100, 5000, 70_000]))

    def append(self, name, _):
        with open(self.top / name, "ab", buffering=0) as file:
            file.write(data := self.noise())
            if self.rng.random() < 0.05:
                os.fsync(file.fileno())
        self.files[name] += data

    def rename(self, name, new):
        others = [other for other, data in self.files.items() if data is not self.files[name]]
        target = self.rng.choice([new, *others[:1]])
        os.rename(self.top / name, self.top / target)
        self.files[target] = self.files.pop(name)

    def unlink(self, name, _):
        with open(self.top / name, "rb") as file:
            os.unlink(self.top / name)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert file.read() == self.files.pop(name)

    def link(self, name, new):
        os.mkdir(self.top / new)
        os.rmdir(self.top / new)
        os.link(self.top / name, self.top / new)
        self.files[new] = self.files[name]

    def adopt(self, name, _):
        top = os.open(self.top, os.O_RDONLY)
        with open(os.open(self.top, os.O_TMPFILE | os.O_WRONLY), "wb", buffering=0) as file:
            file.write(data := self.noise())
            os.unlink(self.top / name)
            os.link(f"/proc/self/fd/{file.fileno()}", name, dst_dir_fd=top)
        os.close(top)
        self.files[name] = bytearray(data)

    def read(self, name, _):
        with open(self.top / name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            # It has the worker notify the kernel.
            os.ftruncate(
                writer := os.open(self.top / name, os.O_WRONLY), len(self.files[name]) + 9000
            )
            os.close(writer)
            self.files[name] += bytes(9000)
            assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) <= len(self.files[name])
            assert os.pread(file.fileno(), 1 << 24, 0) == self.files[name]

    def map(self, name, _):
        with open(self.top / name, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[-1] = self.files[name][-1] = self.steps % 256
            mapped.flush()

    def truncate(self, name, _):
        size = self.rng.randint(1, len(self.files[name]))
        os.truncate(self.top / name, size)
        del self.files[name][size:]

    def list(self, *_):
        assert sorted(os.listdir(self.top)) == sorted(self.files)


@pytest.mark.deadline(120 + KILLS)
def test_each_change_takes_effect_once_through_many_kills(volume):
    root, rng, done = volume.mount(BUSY), random.Random(1), threading.Event()
    producers = [Producer(root / f"p{seed}", seed) for seed in range(4)]

    def produce(producer):
        while not done.is_set():
            producer.step()

    with ThreadPoolExecutor(len(producers)) as pool:
        running = [pool.submit(produce, producer) for producer in producers]
        try:
            for kill in range(KILLS):
                # Every fourth dies while it starts.
                if kill % 4 != 3:
                    os.statvfs(root)
                time.sleep(rng.random() * 0.03)
                volume.kill_worker()
        finally:
            done.set()
        for each in running:
            each.result()
    assert volume.status()["restarts"] == KILLS
    print(f"{sum(producer.steps for producer in producers)} steps")
    assert all(producer.steps > KILLS / 10 for producer in producers)
    volume.remount()
    for producer in producers:
        assert_holds(producer.top, producer.files)
    volume.check()


def test_what_programs_hold_goes_on(volume):
    root = volume.mount("seal-age=1s")
    write_files(root, {f"many/{index:0200}": b"" for index in range(600)} | {"mapped": b"0" * 9000})
    follow = PACKFS, "changes", root, "--since", "latest", "--follow", "--include", "late"
    with (
        open(root / "unlinked", "w+b", buffering=0) as unlinked,
        open(root / "mapped", "r+b") as locked,
        mmap.mmap(locked.fileno(), 0) as mapped,
        os.scandir(root / "many") as listing,
        background(
            "sh", "-c", "read go; ls | wc -l", cwd=root / "many", stdin=-1, stdout=-1
        ) as shell,
        background(*follow, stdout=subprocess.PIPE) as follower,
    ):
        unlinked.write(b"before")
        os.unlink(root / "unlinked")
        fcntl.flock(locked, fcntl.LOCK_EX)
        mapped[:3] = b"new"
        seen = [next(listing).name]
        (root / "many/too late for the listing").touch()
        before = volume.status()

        volume.kill_worker()
        after = volume.status()
        assert (after["pid"], after["restarts"]) == (before["pid"], 1) == (volume.pid, 1)
        assert before["worker_pid"] != after["worker_pid"] == volume.worker

        packfs("compact", root, "--full")
        unlinked.write(b", after")
        os.posix_fadvise(unlinked.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(unlinked.fileno(), 99, 0) == b"before, after"
        run("flock", "--nonblock", root / "mapped", "true", status=1)
        mapped.flush()
        assert packfs("cat", root, "mapped").stdout.startswith("new0")
        assert seen + [entry.name for entry in listing] == [f"{i:0200}" for i in range(600)]
        assert shell.communicate(b"\n")[0] == b"601\n"
        (root / "late").touch()
        assert b"created\tlate\n" in iter(follower.stdout.readline, b"")
    wait_until(lambda: volume.status()["files"] == 603, "the unlinked file to go")


@pytest.mark.root
def test_the_kernel_forgets_what_a_dead_worker_has_committed(volume, work):
    root = volume.mount()
    (root / "file").write_text("old")
    write_files(work / "source", {"file": b"newer", "added": b"x"})
    assert not (root / "added").exists()
    # Its first message to the keeper comes after the commit.
    with injecting(volume.worker, "socketpair", "signal=KILL", "-o", os.devnull):
        packfs("import", work / "source", root, status=1)
    volume.expect_another_worker()
    wait_until(lambda: (root / "added").exists() and (root / "file").read_text() == "newer", "both")


def test_a_changed_setting_outlasts_the_option_that_it_replaced(volume):
    volume.mount("keep=0,seal-age=7s")
    packfs("config", volume.root, "keep", "3d")
    volume.kill_worker()
    assert packfs("config", volume.root, "keep").stdout == "3d\n"
    assert packfs("config", volume.root, "seal-age").stdout == "7s\n"


@contextmanager
def with_unknown_setting(volume):
    settings = volume.store / "packfs.conf"
    sound = settings.read_text()
    settings.write_text(sound + "no-such-setting = 1\n")
    yield
    settings.write_text(sound)


def test_restart_waits_for_a_command(volume):
    write_files(volume.mount(), {f"{'d' * 250}/{index:0250}": b"" for index in range(3000)})
    volume.flush()
    with background(PACKFS, "changes", volume.root, "--since", 0, stdout=-1) as command:
        command.stdout.readline()
        with ThreadPoolExecutor() as pool:
            restarting = pool.submit(volume.restart)
            time.sleep(0.5)
            waited = not restarting.done()
            assert len(command.stdout.readlines()) == 3000
            restarting.result()
        assert waited and command.wait() == 0


def test_restart_takes_the_installed_program_or_leaves_the_old_one(volume, work, monkeypatch):
    def install(program):
        shutil.copy(program, work / "next")
        os.replace(work / "next", work / "packfs")

    def runs_installed():
        return os.path.samefile(f"/proc/{volume.worker}/exe", work / "packfs")

    install(PACKFS)
    monkeypatch.setattr(volume_module, "PACKFS", work / "packfs")
    root = volume.mount()
    with open(root / "file", "wb", buffering=0) as file:
        install(PACKFS)
        assert not runs_installed()
        assert "now serves" in volume.restart().stdout
        assert runs_installed()
        file.write(b"1")

        worker = volume.worker
        install(shutil.which("false"))
        assert "the old one goes on: it ended with status 1" in volume.restart(status=1).stderr
        install(PACKFS)
        os.chmod(work / "packfs", 0o777)
        assert "anybody may write to" in volume.restart(status=1).stderr
        install(PACKFS)
        with with_unknown_setting(volume):
            assert "no-such-setting" in volume.restart(status=1).stderr
        assert volume.worker == worker
        volume.kill_worker()
        file.write(b"2")
    assert volume.status()["restarts"] == 2
    volume.umount()
    assert packfs("cat", volume.store, "file").stdout == "12"
    assert "not mounted for writing" in packfs("restart", volume.store, status=1).stderr


def test_a_worker_that_cannot_start_ends_the_mount(volume, work):
    root = volume.mount_detached("-o", f"log={work}/log")
    write_files(root, files := sample_files(10))
    with with_unknown_setting(volume):
        os.kill(volume.worker, signal.SIGKILL)
        with pytest.raises(OSError) as waiting:
            os.statvfs(root)
        volume.wait()
    assert waiting.value.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    last = (work / "log").read_text().splitlines()[-1]
    assert "the mount ends, as 10 workers in a row have failed" in last and "no-such" in last

    packfs("umount", root)
    assert_holds(volume.mount(), files)


@pytest.mark.parametrize("ending", ["umount", "signal"])
def test_a_mount_ends_cleanly_while_it_has_no_worker(volume, ending):
    (volume.mount() / "file").write_text("kept")
    volume.kill_worker()
    packfs("umount", volume.root) if ending == "umount" else volume.signal(signal.SIGTERM)
    volume.expect_clean_exit()
    assert volume.status()["unsealed_bytes"] == 0
    assert packfs("cat", volume.store, "file").stdout == "kept"


def test_a_remote_store_stays_ours(minio, reach, host, work):
    volume = host("writer", url := reach(minio))
    write_files(volume.root, files := sample_files(20))
    volume.kill_worker()
    volume.restart()
    volume.umount()
    packfs("export", url, work / "out")
    assert_holds(work / "out", files)
