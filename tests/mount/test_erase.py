"""packfs erase and packfs rm."""

import errno
import json
import os
import threading

import pytest

from commands import fails_with, injecting, packfs, wait_until
from markers import files_holding, holds
from trees import assert_holds, sample_files, write_files

MARKER = "Zq7xW3vK9mB4"
KEPT = sample_files(150)
SECRET = f"tree/d1/{MARKER}.txt"


def plant(volume):
    """One file with the marker in both of its names and in all three of its versions."""
    root = volume.root
    write_files(root, KEPT | {f"tree/d0/0{MARKER}": f"first {MARKER}".encode()})
    packfs("snapshot", "create", root, "early")
    (root / f"tree/d0/0{MARKER}").rename(root / SECRET)
    (root / SECRET).write_text(f"second {MARKER}")
    volume.flush()
    (root / SECRET).write_text(f"only in the log: {MARKER}")


def erase(*arguments, **options):
    return json.loads(packfs("erase", *arguments, "--json", **options).stdout)


def test_a_mounted_store_keeps_no_byte_of_it_while_producers_go_on(volume):
    root = volume.mount()
    plant(volume)
    early = root / f".packfs/snapshots/early/tree/d0/0{MARKER}"
    assert MARKER in early.read_text()
    assert {path.parent.name for path in files_holding(MARKER, volume.store)} >= {
        "containers",
        "index",
        "leaves",
        "log",
        "timeline",
    }
    produced, stop = {}, threading.Event()

    def produce():
        while not stop.is_set():
            write_files(root, file := {f"tree/d1/new{len(produced)}": b"produced"})
            produced.update(file)

    producer = threading.Thread(target=produce)
    producer.start()
    with open(root / SECRET, "rb", buffering=0) as held:
        try:
            receipt = erase(root, root / SECRET)
        finally:
            stop.set()
            producer.join()
        with pytest.raises(OSError):
            held.read()
    assert receipt["removed"]["earlier_names"] == [f"tree/d0/0{MARKER}"]
    assert receipt["removed"]["snapshots"] == ["early"]
    assert any("copies" in line for line in receipt["beyond_reach"])
    assert not files_holding(MARKER, volume.store)
    with fails_with(errno.ENOENT):
        early.read_text()
    assert_holds(root / ".packfs/snapshots/early", KEPT)
    assert_holds(root, KEPT | produced)
    assert MARKER not in packfs("changes", root, "--since", "0").stdout
    volume.check()


def test_a_dry_run_says_the_same_and_changes_nothing(volume):
    volume.mount()
    plant(volume)
    volume.umount()
    before = files_holding("", volume.store)
    planned = erase(volume.store, SECRET, "--dry-run")["removed"]
    assert files_holding("", volume.store) == before
    done = erase(volume.store, SECRET)["removed"]
    assert planned | {"feed_events": 0} == done | {"feed_events": 0}
    assert not files_holding(MARKER, volume.store)
    assert SECRET in packfs("erase", volume.store, SECRET, status=1).stderr
    packfs("erase", volume.store, SECRET, "--ignore-missing")


@pytest.mark.root
def test_a_mount_finishes_it_after_a_kill(volume):
    root = volume.mount()
    plant(volume)
    volume.flush()
    with injecting(
        volume.worker, "unlink", "signal=KILL", "-P", volume.containers()[0], "-o", os.devnull
    ):
        packfs("erase", root, SECRET, status=1)
    volume.expect_another_worker()
    assert not (root / SECRET).exists()
    wait_until(
        lambda: '"erasing": false' in packfs("status", root, "--json", status=None).stdout,
        "the end",
    )
    assert not files_holding(MARKER, volume.store)
    assert_holds(root, KEPT)


def test_a_remote_store_and_its_readers_keep_no_byte_of_it(server, reach, host, place, work):
    write_files(work / "source", {SECRET: b"imported"})
    packfs("import", work / "source", url := reach(server))
    writer = host("writer", url)
    plant(writer)
    writer.flush()
    follower = host("follower", url, "follow=1s")
    assert MARKER in (follower.root / SECRET).read_text()
    caches = follower.state, work / "xdg"
    writer.umount()
    assert MARKER in packfs("cat", url, SECRET).stdout
    assert all(files_holding(MARKER, cache) for cache in caches)
    writer.mount(writer.options)

    erase(url, SECRET)
    assert not files_holding(MARKER, writer.state, work / "xdg")
    assert not [
        name
        for name in server.objects(place)
        if holds(server.read(f"{place}/{name}"), MARKER.encode())
    ]
    wait_until(lambda: not (follower.root / SECRET).exists(), "the follower")
    wait_until(lambda: (follower.state / "cache/erased").exists(), "it to drop its cache")
    assert not files_holding(MARKER, follower.state)
    assert_holds(follower.root, KEPT)


@pytest.mark.parametrize("command", ["rm", "erase"])
@pytest.mark.parametrize("text", ["\ufeffa b\r\n\r\n/tree/d1/\r\n", "./a b\0tree/d1\0"])
def test_a_list_of_paths_as_people_save_it(volume, work, command, text):
    write_files(volume.mount(), KEPT | {"a b": b"1", "c": b"2"})
    (work / "list").write_text(text)
    packfs(command, volume.root, "c", "--paths-from", "list", cwd=work)
    assert_holds(volume.root, {name: data for name, data in KEPT.items() if "/d1/" not in name})


@pytest.mark.parametrize("command", ["rm", "erase"])
def test_wrong_paths_change_nothing(volume, work, command):
    write_files(work / "source", KEPT)
    packfs("import", work / "source", volume.store)
    log = packfs("log", volume.store).stdout
    for wrong in [], ["/"], [""], ["tree/../tree"]:
        packfs(command, volume.store, *wrong, status=2)
    assert (
        "UTF-16"
        in packfs(
            command, volume.store, "--paths-from", "-", input="\udcff\udcfet\0", status=2
        ).stderr
    )
    assert "typo" in packfs(command, volume.store, "tree/d0", "typo", status=1).stderr
    assert packfs("log", volume.store).stdout == log


def test_rm_is_an_ordinary_delete(volume, work):
    write_files(work / "source", KEPT)
    packfs("import", work / "source", volume.store)
    planned = packfs("rm", volume.store, "tree", "--dry-run", "--json").stdout
    assert packfs("rm", "-rf", volume.store, "tree", "tree/d0", "typo", "--json").stdout == planned
    assert json.loads(planned)["files"] == len(KEPT)
    assert packfs("ls", volume.store).stdout == ""
    assert packfs("changes", volume.store, "--since", "1").stdout.count("deleted") == len(KEPT) + 4
    packfs("restore", volume.store, "tree", "--as-of", "1")
    assert_holds(volume.mount(), KEPT)
