"""Many callers at once, with sealing and repacking under them. CI also runs these under TSan."""

import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

from commands import packfs, wait_until
from metrics import free_port, scrape
from trees import assert_holds, noise, paths_in, sample_files, sync, write_files
from volume import BUSY


def test_writers_publish_by_renaming_a_directory(volume, root):
    jobs = {f"job{n}": sample_files(60, seed=n) | {"blob": noise(200_000, n)} for n in range(24)}
    (root / "done").mkdir()

    def write(job):
        write_files(root / "pending" / job, jobs[job])
        write_files(root / "scratch" / job, {"blob": noise(300_000)})
        sync(root / "pending" / job)
        os.rename(root / "pending" / job, root / "done" / job)
        shutil.rmtree(root / "scratch" / job)

    def read_published():
        for job in os.listdir(root / "done"):
            with open(root / "done" / job / "blob", "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert_holds(root / "done" / job, jobs[job])

    def repeat(action):
        while not all(writer.done() for writer in writers):
            action()

    with ThreadPoolExecutor(6) as writing, ThreadPoolExecutor(4) as others:
        writers = [writing.submit(write, job) for job in jobs]
        list(others.map(repeat, [read_published, read_published, volume.flush, volume.status]))
        for writer in writers:
            writer.result()
    volume.remount()
    with ThreadPoolExecutor(4) as readers:
        list(readers.map(lambda job: assert_holds(root / "done" / job, jobs[job]), jobs))


def test_appenders_lose_no_line(volume, root):
    lines = [[f"{writer} {n} {'x' * 900}\n" for n in range(500)] for writer in range(4)]

    def append(own):
        with open(root / "log", "ab", buffering=0) as file:
            for number, line in enumerate(own):
                file.write(line.encode())
                if number % 100 == 0:
                    os.fsync(file.fileno())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, lines))
    found = (volume.remount() / "log").read_text().splitlines(keepends=True)
    in_order = sorted(found, key=lambda line: line[0]) == sum(lines, [])
    assert in_order


def test_readers_race_with_pushes(volume):
    files = sample_files(1500)
    write_files(volume.mount(), files)
    root = volume.remount("ro")
    names = paths_in(root)

    def read(order):
        return all((root / name).read_bytes() == files[name] for name in order)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(read, [names, names, names[::-1], sorted(names)]))


def test_a_search_races_with_its_look_ahead(volume, work):
    files = sample_files(3000)
    write_files(work / "source", files)
    packfs("init", volume.store, "-o", "leaf-files=16")
    packfs("import", work / "source", volume.store)
    assert sorted(packfs("find", volume.store, "--type=f").stdout.split()) == sorted(files)


def test_a_mount_upkeep_uploads_and_a_follower_run_together(minio, make_volume, monkeypatch, work):
    for name, value in (minio.env | {"XDG_STATE_HOME": str(work / "xdg")}).items():
        monkeypatch.setenv(name, value)
    url, port = minio.url(uuid.uuid4().hex), free_port()
    writer, follower = make_volume(url, work / "writer"), make_volume(url, work / "follower")
    root = writer.mount(f"{BUSY},merge-count=2,scrub-interval=1s,state={work}/state,metrics={port}")
    (root / "done").mkdir()
    writer.flush()
    follower.mount("follow=1s")
    jobs = {f"job{n}": sample_files(40, seed=n) | {"blob": noise(200_000, n)} for n in range(8)}

    def write(job):
        write_files(root / job, jobs[job] | {"scratch": noise(300_000)})
        writer.flush()
        (root / job / "scratch").unlink()
        os.rename(root / job, root / "done" / job)

    def read_published():
        for top in root / "done", follower.root / "done":
            for job in os.listdir(top):
                assert_holds(top / job, jobs[job])

    def keep_house():
        packfs("compact", root, "--full")
        packfs("clean", root)

    def repeat(action):
        while not all(each.done() for each in writers):
            action()
        action()

    with ThreadPoolExecutor(2) as writing, ThreadPoolExecutor(3) as others:
        writers = [writing.submit(write, job) for job in jobs]
        list(others.map(repeat, [read_published, keep_house, lambda: scrape(port)]))
        for each in writers:
            each.result()
    wait_until(lambda: "last_scrub" in writer.status(), "the scrub")
    writer.flush()
    wait_until(lambda: set(os.listdir(follower.root / "done")) == set(jobs), "the follower")
    read_published()
    follower.umount()
