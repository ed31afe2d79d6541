"""Inputs that must cost no more than their size, and slow readers that must hold nobody up."""

import io
import json
import os
import select
import subprocess
import tarfile
import uuid
from contextlib import contextmanager

import pytest

from commands import PACKFS, background, packfs, run
from trees import write_files

MOST_PATH_BYTES = 16 << 10
MEMORY_CAP = f"--data={1 << 30}"


def write_tar(path, files, links=()):
    """`links` are further names of the first file."""
    with tarfile.open(path, "w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
        for name in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.LNKTYPE, next(iter(files))
            tar.addfile(member)
    return path


@contextmanager
def bottom_of(top, names, make=False):
    """The descriptor of a directory that no path can name."""
    directory = os.open(top, os.O_RDONLY)
    try:
        for name in names:
            if make:
                os.mkdir(name, dir_fd=directory)
            above, directory = directory, os.open(name, os.O_RDONLY, dir_fd=directory)
            os.close(above)
        yield directory
    finally:
        os.close(directory)


def open_in(directory, name, mode):
    return open(name, mode, opener=lambda path, flags: os.open(path, flags, dir_fd=directory))


@contextmanager
def unread(*arguments):
    """A command that has begun to print into a pipe which nobody reads."""
    with background(PACKFS, *arguments, stdout=subprocess.PIPE, pipesize=4096) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        yield process


@pytest.mark.parametrize("mounted", [False, True])
def test_files_under_a_thousand_names_are_imported_or_refused_in_little_memory(
    volume, work, mounted
):
    names, too_long = ["n" * 15] * 1000, ["n" * 250] * 1000
    files = {"/".join([f"{n}", *way, "f"]): b"x" for n in range(20) for way in (names, too_long)}
    tar = write_tar(work / "deep.tar", files)
    if mounted:
        volume.mount()
        run("prlimit", "--pid", volume.worker, MEMORY_CAP)
    done = run("prlimit", MEMORY_CAP, PACKFS, "import", tar, volume.store, status=1)
    refusals = done.stderr.count(f"its path is over {MOST_PATH_BYTES} bytes")
    assert refusals == 20 and "imported 20 files" in done.stdout
    if not mounted:
        volume.mount()
    assert os.listdir(volume.root / "19") == names[:1]
    with bottom_of(volume.root / "19", names) as bottom, open_in(bottom, "f", "rb") as file:
        assert file.read() == b"x"


def test_a_path_past_the_limit_keeps_its_file_but_is_not_spelled_out(volume):
    names = ["top"] + ["n" * 250] * 300
    write_files(volume.mount(), {"shallow": b"1"})
    run("prlimit", "--pid", volume.worker, MEMORY_CAP)
    with bottom_of(volume.root, names, make=True) as bottom, open_in(bottom, "f", "wb") as file:
        file.write(b"deep")
    volume.flush()
    members = run("tar", "-tf", *volume.containers()).stdout.split()
    assert sorted(member.rstrip("0123456789") for member in members) == [
        ".packfs/unnamed/",
        "shallow",
    ]

    for start in ["--since", "0"], ["--all"]:
        events = packfs("changes", volume.store, *start, "--json").stdout.splitlines()
        longest = max(len(json.loads(event)["path"]) for event in events)
        assert MOST_PATH_BYTES - 251 < longest <= MOST_PATH_BYTES, start

    with bottom_of(volume.root, names) as bottom:
        os.utime("f", (0, 0), dir_fd=bottom)
    os.utime(volume.root / "shallow", (0, 0))
    packfs("expire", volume.root, "/", "--older-than", "1d", "--by", "mtime")
    packfs("compact", volume.root, "--full")
    volume.check()
    assert os.listdir(volume.remount()) == ["top"]
    with bottom_of(volume.root, names) as bottom, open_in(bottom, "f", "rb") as file:
        assert file.read() == b"deep"


def test_a_file_with_thousands_of_links_is_checked_in_little_processor_time(volume, work):
    tar = write_tar(work / "links.tar", {"f": b"x"}, links=map(str, range(20_000)))
    packfs("import", tar, volume.store)
    # Reading all the links for each of them would take minutes.
    run("prlimit", "--cpu=30", PACKFS, "check", volume.store, "--data")


@pytest.mark.parametrize("flags", [[], ["--dry-run", "--overwrite"]], ids=["real", "dry"])
def test_a_restore_whose_reader_does_not_read_holds_nobody_up(volume, flags):
    names = [f"d/{n}{'n' * 240}" for n in range(1500)]
    write_files(volume.mount(), dict.fromkeys(names, b""))
    packfs("snapshot", "create", volume.root, "before")
    for name in names:
        (volume.root / name).chmod(0o600)
    with unread("restore", volume.root, "d", "--as-of", "before", *flags) as restore:
        write_files(volume.root, {"meanwhile": b"1"})
        packfs("clean", volume.root, timeout=30)
        assert restore.poll() is None
        assert restore.stdout.read().count(b"\n") > len(names)


def test_an_export_from_a_url_outlasts_the_runs_that_it_began_with(minio, monkeypatch, work):
    for name, value in (minio.env | {"XDG_STATE_HOME": str(work / "writer")}).items():
        monkeypatch.setenv(name, value)
    url = minio.url(place := uuid.uuid4().hex)
    files = {f"d{n // 100}/{uuid.uuid4()}": b"%d" % n for n in range(5000)}
    packfs("import", write_tar(work / "first.tar", files), url)
    runs = {name for name in minio.objects(place) if "timeline/" in name}

    monkeypatch.setenv("XDG_STATE_HOME", str(work / "reader"))
    with unread("export", url, "-", "--format", "tar") as export:
        monkeypatch.setenv("XDG_STATE_HOME", str(work / "writer"))
        packfs("import", write_tar(work / "second.tar", {"later": b"x"}), url)
        packfs("compact", url, "--full")
        packfs("clean", url)
        assert runs and not runs & set(minio.objects(place))
        with tarfile.open(fileobj=io.BytesIO(export.stdout.read())) as tar:
            assert export.wait() == 0
            right = {
                each.name: tar.extractfile(each).read() for each in tar if each.isfile()
            } == files
    assert right
