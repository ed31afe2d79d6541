"""The change feed, as a consumer sees it."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from commands import NOBODY, PACKFS, background, packfs, run, wait_until
from trees import assert_holds, read_files, sample_files, write_files


def changes(volume, *arguments):
    return packfs("changes", volume.store, *arguments).stdout.splitlines()


def test_changes_are_net_and_come_in_three_forms(volume):
    root = volume.mount()
    write_files(root, {"d/moves": b"1", "changes": b"2", "goes": b"3"})
    volume.flush()
    odd = os.fsdecode(b"odd\xff\n")
    write_files(root, {".upload": b"4", "changes": b"5", "brief": b"6"})
    (root / ".upload").rename(root / odd)
    (root / "d").rename(root / "e")
    run("rm", root / "goes", root / "brief")
    volume.flush()
    assert changes(volume, "--since", "1") == [
        "deleted\tgoes",
        "created\te/",
        "renamed\td/moves\te/moves",
        "deleted\td/",
        "created\todd\\xff\\x0a",
        "modified\tchanges",
    ]
    events = [json.loads(line) for line in changes(volume, "--since", "1", "--json")]
    assert events[2].items() >= {"change": "renamed", "from": "d/moves", "commit": 2}.items()
    assert bytes.fromhex(events[4]["path_hex"]) == os.fsencode(odd)
    names = packfs("changes", root, "--since", "1", "--null").stdout
    assert names.split("\0") == ["e/moves", odd, "changes", ""]
    assert changes(volume, "e", "--since", "1") == ["created\te/", "created\te/moves"]
    volume.umount()
    assert len(changes(volume, "--since", "1h ago", "--until", "1")) == 4


def test_rsync_mirrors_the_tree_from_a_cursor(volume, work):
    root = volume.mount()
    mirror = work / "mirror"

    def catch_up():
        volume.flush()
        feed = ("changes", root, "--cursor", work / "cursor")
        names = packfs(*feed, "--all", "--peek", "--null", "--with-deleted").stdout
        flags = ["-aI0", "--files-from=-", "--delete-missing-args", "--force"]
        copied = run("rsync", *flags, f"{root}/", mirror, input=names, status=None)
        assert copied.returncode in (0, 24), copied.stderr  # 24: a directory has gone
        packfs(*feed, "--ack")
        assert_holds(mirror, read_files(root))
        return names

    write_files(root, sample_files(120))
    catch_up()
    (root / "tree/d0").rename(root / "moved")
    shutil.rmtree(root / "tree/d1")
    write_files(root, {"new": b"1"})
    assert "tree/d2" not in catch_up()
    assert catch_up() == ""


def test_a_cursor_moves_only_when_the_consumer_has_succeeded(volume, work, make_volume):
    root = volume.mount()
    cursor = ("--cursor", work / "cursor")
    assert "where to start" in packfs("changes", root, *cursor, status=2).stderr
    assert changes(volume, *cursor, "--since", "latest") == []
    write_files(root, {"a": b"1"})
    volume.flush()
    run("sh", "-c", f"{PACKFS} changes {root} --cursor {work}/cursor >/dev/full", status=1)
    for _ in range(2):
        assert changes(volume, *cursor, "--peek") == ["created\ta"]
    changes(volume, *cursor, "--ack")
    assert changes(volume, *cursor) == []
    packfs("changes", root, *cursor, "--ack", status=1)
    other = make_volume(work / "other", work / "other-mount").mount()
    assert "another store" in packfs("changes", other, *cursor, status=1).stderr


def test_a_cursor_older_than_the_feed_is_an_error_and_can_catch_up(volume, work):
    root = volume.mount()
    cursor = ("--cursor", work / "cursor")
    write_files(root, {"seen": b"1", "d/carried": b"2"})
    volume.flush()
    assert len(changes(volume, *cursor, "--all")) == 3
    write_files(root, {"missed": b"3"})
    (root / "d").rename(root / "e")
    volume.flush()
    packfs("config", root, "keep-feed", "0")
    packfs("clean", root, "--keep", "0")
    refused = packfs("changes", root, *cursor, status=1)
    assert refused.stdout == "" and "--catch-up" in refused.stderr
    caught = changes(volume, *cursor, "--catch-up")
    assert sorted(caught) == ["created\te/", "created\te/carried", "created\tmissed"]
    assert changes(volume, *cursor) == []


def test_unfinished_files_are_held_back(volume):
    root = volume.mount()
    write_files(
        root, {"_temporary/0/part": b"1", "a.filepart": b"2", "growing": b"3", "b.log": b""}
    )
    volume.flush()
    time.sleep(1.1)
    (root / "_temporary/0").rename(root / "out")
    (root / "a.filepart").rename(root / "a")
    volume.flush()
    feed = ("--since", "0", "--exclude-temporary", "--exclude", "*.log")
    finished = ["created\ta", "created\tout/", "created\tout/part"]
    assert sorted(changes(volume, *feed)) == sorted([*finished, "created\tgrowing"])
    assert changes(volume, "--since", "0", "--include", "*.log", "--null") == ["b.log\0"]
    assert changes(volume, *feed, "--settled", "1h") == []
    write_files(root, {"growing": b"more"})
    wait_until(lambda: sorted(changes(volume, *feed, "--settled", "1s")) == finished, "settling")
    volume.flush()
    wait_until(lambda: "created\tgrowing" in changes(volume, *feed, "--settled", "1s"), "the rest")


def test_a_file_that_is_written_and_renamed_is_named_once(volume):
    root = volume.mount()
    write_files(root, {"a.tmp": b"1"})
    volume.flush()
    write_files(root, {"a.tmp": b"12"})
    (root / "a.tmp").rename(root / "a")
    volume.flush()
    assert changes(volume, "--since", "1") == ["renamed\ta.tmp\ta", "modified\ta"]
    assert changes(volume, "--since", "1", "--null") == ["a\0"]
    assert changes(volume, "--since", "1", "--exclude-temporary") == ["created\ta"]
    settled = ("--since", "1", "--settled", "1s")
    wait_until(lambda: changes(volume, *settled), "settling")
    assert changes(volume, *settled) == ["renamed\ta.tmp\ta", "modified\ta"]


def test_a_path_must_be_known_but_a_consumer_outlives_its_directory(volume, work):
    root = volume.mount()
    cursor = ("--all", "--cursor", work / "cursor")
    assert "no 'events'" in packfs("changes", root, "events", *cursor, status=1).stderr
    assert changes(volume, "events", "--all", "--allow-missing") == []
    (root / "events").mkdir()
    assert changes(volume, "events", *cursor) == []
    volume.flush()
    packfs("changes", root, "evnets", *cursor, status=1)
    assert changes(volume, "events", *cursor) == ["created\tevents/"]
    (root / "events").rmdir()
    volume.flush()
    assert changes(volume, "events", "--since", "1") == ["deleted\tevents/"]
    assert changes(volume, "events", *cursor) == ["deleted\tevents/"]
    packfs("config", root, "keep-feed", "0")
    packfs("clean", root, "--keep", "0")
    packfs("changes", root, "events", "--all", status=1)
    assert changes(volume, "events", *cursor) == []
    (work / "cursor").write_text((work / "cursor").read_text().split("/")[0])  # as 0.1.0 wrote it
    assert changes(volume, "events", *cursor) == []


@pytest.mark.parametrize("target", ["store", "root"])
def test_follow_streams_across_a_remount(volume, work, target):
    root = volume.mount("seal-age=1s")
    output = work / "output"
    command = (PACKFS, "changes", getattr(volume, target), "--all", "--follow")
    with open(output, "w") as sink, background(*command, stdout=sink) as follower:
        for name in ("a", "b"):
            write_files(root, {name: b"1"})
            wait_until(lambda name=name: f"created\t{name}\n" in output.read_text(), name)
            volume.umount()
            time.sleep(0.3)  # for a round with nothing mounted
            volume.mount("seal-age=1s")
        follower.send_signal(signal.SIGINT)
        assert follower.wait(30) == 0


@pytest.mark.root
def test_the_feed_group_may_read_the_feed_and_nothing_else(volume, work):
    root = volume.mount()
    write_files(root, {"a": b"1"})
    volume.flush()
    program = shutil.copy(PACKFS, work)

    def as_member(*arguments, status):
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": [4242]}
        return run(program, *arguments, status=status, stdin=subprocess.DEVNULL, **user)

    feed = ("changes", root, "--since", "0")
    assert "feed-group" in as_member(*feed, status=1).stderr
    packfs("config", root, "feed-group", "4242")
    assert as_member(*feed, status=0).stdout == "created\ta\n"
    assert (
        "permission denied" in as_member("expire", root, "/", "--older-than", "0", status=1).stderr
    )
    assert (root / "a").exists()
