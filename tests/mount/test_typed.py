"""Durations, times and paths as people type them: read as meant, or refused with the reason."""

import json
import os
from datetime import UTC, datetime, timedelta, timezone

import pytest

from commands import packfs, run
from trees import assert_holds, paths_in, write_files


def in_zone(zone, *arguments, **options):
    return packfs(*arguments, env={**os.environ, "TZ": zone}, **options)


@pytest.mark.parametrize(
    ("typed", "readings"), [("6M", ["6min", "180d"]), ("1.5", ["1.5s", "1.5d"])]
)
def test_an_ambiguous_duration_destroys_nothing(volume, work, typed, readings):
    root = volume.mount()
    write_files(root, {"a": b"1"})
    os.utime(root / "a", (1, 1))
    commands = [
        ("expire", root, "/", "--by", "mtime", "--older-than", typed),
        ("clean", root, "--keep", typed),
        ("restore", root, "a", "--overwrite", "--as-of", f"{typed} ago"),
    ]
    for name in ("keep", "keep-feed", "grace"):
        commands.append(("config", root, name, typed))
        commands.append(("mount", work / "other", work / "elsewhere", "-o", f"{name}={typed}"))
    for command in commands:
        refusal = packfs(*command, status=2).stderr
        assert all(reading in refusal for reading in readings), command
    assert_holds(root, {"a": b"1"})


def test_stored_durations_keep_their_meaning(volume):
    volume.mount()
    volume.umount()
    with open(volume.store / "packfs.conf", "a") as settings:
        settings.write("keep = 30\nkeep-feed = 6M\n")
    packfs("config", volume.mount("seal-age=5"), "grace", "0")
    settings = json.loads(packfs("config", volume.root, "--json").stdout)
    assert settings.items() >= {"keep": "30s", "keep-feed": "6m", "grace": "0"}.items()


def test_times_are_read_and_printed_in_the_callers_zone(volume, monkeypatch):
    monkeypatch.setenv("TZ", "WEST+11")
    root = volume.mount()
    east = datetime.now(timezone(timedelta(hours=9)))
    write_files(root, {"new": b"1"})
    packfs("snapshot", "create", root, "s")
    since = ("changes", root, "--since", f"{east:%F %T}")
    assert in_zone("JST-9", *since).stdout == "created\tnew\n"
    for command in (
        (*since, "--json"),
        ("log", root),
        ("status", root),
        ("snapshot", "list", root),
    ):
        assert "+09:00" in in_zone("JST-9", *command).stdout, command
    assert "-11:00" in packfs("log", root).stdout

    berlin = "CET-1CEST,M3.5.0,M10.5.0/3"
    restore = ("restore", root, "new", "--as-of")
    assert "twice" in in_zone(berlin, *restore, "2020-10-25 02:30", status=2).stderr
    assert (
        "2020-07-01T12:00:00+02:00"
        in in_zone(berlin, *restore, "2020-07-01 10:00Z", status=1).stderr
    )

    hour = datetime.now(UTC)
    write_files(root, {f"dt={hour:%F}/hh={hour:%H}/f": b"1"})
    expire = ("expire", root, "/", "--by", "partition", "--older-than", "0")
    assert "deleted 0 files" in in_zone("EST+5", *expire).stdout
    assert "deleted 1 files" in in_zone("JST-9", *expire).stdout


def test_import_and_verify_take_a_directory_of_a_mount(volume, work):
    root = volume.mount()
    write_files(work / "source", {"a": b"1"})
    packfs("import", work / "source", "new/sub/", "--verify", cwd=root)
    packfs("import", work / "source", root / "new", "--into", "deeper")
    packfs("verify", work / "source", root / "new/sub")
    assert_holds(root, {"new/sub/a": b"1", "new/deeper/a": b"1"})


def test_no_store_is_made_inside_a_mount_or_a_store(volume, work):
    root = volume.mount()
    write_files(work / "source", {"a": b"1"})
    packfs("import", work / "source", work / "other")
    for place in (root / "sub", work / "other/sub"):
        assert "lies in" in packfs("mount", place, work / "elsewhere", status=1).stderr
    assert "lies in" in packfs("copy", root, work / "other/sub", status=1).stderr
    assert "lies in" in packfs("copy", work / "other", root / "sub", status=1).stderr
    assert "lies in" in packfs("import", work / "source", work / "other/sub", status=1).stderr
    assert not paths_in(root) and not (work / "other/sub").exists()


def test_verify_against_the_wrong_folder_says_so_once(work):
    source, store = work / "source", work / "store"
    write_files(source, {f"d/{number}": b"1" for number in range(50)})
    packfs("import", source, store, "--into", "old")
    for into in ("", "olt"):
        done = packfs("verify", source, store, "--into", into, "--remove-source", status=1)
        assert len(done.stderr.splitlines()) == 1 and "none of the 50 files" in done.stderr
    write_files(source, {f"d/new{number}": b"1" for number in range(30)})
    lines = packfs("verify", source, store, "--into", "old", status=1).stderr.splitlines()
    assert len(lines) == 21 and "10 more" in lines[-1]
    assert len((store / "failures.txt").read_text().splitlines()) == 30


@pytest.mark.parametrize("remote", [False, pytest.param(True, marks=pytest.mark.servers)])
def test_a_half_made_copy_is_called_one(work, request, monkeypatch, remote):
    copy = work / "copy"
    if remote:
        minio = request.getfixturevalue("minio")
        copy = minio.url(work.name)
        for name, value in {**minio.env, "HOME": str(work)}.items():
            monkeypatch.setenv(name, value)
    write_files(work / "source", {"a": b"1"})
    packfs("import", work / "source", work / "store")
    run("mv", work / "store/containers", work / "away")
    packfs("copy", work / "store", copy, status=1)
    commands = [("ls", copy), ("status", copy), ("check", copy), ("copy", copy, work / "restored")]
    if not remote:
        commands += [
            ("mount", copy, work / "mount"),
            ("import", work / "source", copy),
            ("repair", copy),
        ]
    for command in commands:
        assert "unfinished copy" in packfs(*command, status=1).stderr, command
    run("mv", "-T", work / "away", work / "store/containers")
    packfs("copy", work / "store", copy)
    assert packfs("cat", copy, "a").stdout == "1"
