"""Snapshots, past views, restore and expiry, as a user sees them."""

import errno
import json
import mmap
import os
import time

import pytest

from commands import NOBODY, fails_with, in_child, packfs, run, wait_until
from trees import assert_holds, noise, paths_in, sample_files, write_files


def commits(volume):
    return json.loads(packfs("log", volume.store, "--json").stdout)["commits"]


def test_a_snapshot_keeps_the_tree_through_repacking_and_cleaning(volume):
    root = volume.mount("keep=0,block-size=1M")
    files = sample_files(200) | {"large": noise(900_000)}
    write_files(root, files)
    packfs("snapshot", "create", root, "one")
    stored = volume.status()["stored_bytes"]
    packfs("compact", root, "--full")
    packfs("clean", root)
    assert volume.status()["stored_bytes"] < 1.1 * stored
    run("rm", "-r", root / "tree")
    (root / "large").write_bytes(b"new")
    packfs("compact", root, "--full")
    packfs("clean", root, "--keep", "0")
    volume.umount()
    run("rm", "-r", volume.store / "index")
    volume.mount()
    assert_holds(root / ".packfs/snapshots/one", files)
    assert os.listdir(root) == ["large"]

    packfs("snapshot", "delete", root, "one")
    assert os.listdir(root / ".packfs/snapshots") == []
    assert not (root / ".packfs/snapshots/one").exists()
    packfs("clean", root, "--keep", "0")
    assert volume.status()["stored_bytes"] < stored / 10
    volume.check()


def test_snapshots_are_read_only_and_do_not_confuse_tools(volume, work):
    root = volume.mount()
    write_files(root, {"d/a": b"old"})
    os.link(root / "d/a", root / "d/b")
    assert not (root / ".packfs/snapshots/one").exists()
    for name in ("one", "two"):
        packfs("snapshot", "create", root, name)
    (root / "d/a").write_bytes(b"new")
    one, two = (root / ".packfs/snapshots" / name for name in ("one", "two"))
    assert len({(top / "d/a").stat().st_ino for top in (root, one, two)}) == 3
    assert "differ" in run("diff", "-rq", one, root, status=1).stdout
    assert len(run("find", root / ".packfs", "-type", "f").stdout.split()) == 4
    run("cp", "-a", one, work / "copy")
    assert (work / "copy/d/a").samefile(work / "copy/d/b")
    for change in (
        lambda: (one / "d/a").write_bytes(b"x"),
        lambda: (one / "d/a").unlink(),
        lambda: (one / "d/a").chmod(0),
        lambda: (one / "new").mkdir(),
        lambda: (one / "d/a").rename(root / "moved"),
        lambda: (one.parent / "three").mkdir(),
    ):
        with fails_with(errno.EROFS):
            change()
    with open(one / "d/a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:3] = b"bad"
        with fails_with(errno.EROFS):
            mapped.flush()
    wait_until(lambda: (one / "d/a").read_bytes() == b"old", "the snapshot's own bytes")
    assert "exists already" in packfs("snapshot", "create", root, "one", status=1).stderr
    assert "did you mean 'one'" in packfs("snapshot", "delete", root, "oen", status=1).stderr


@pytest.mark.root
def test_a_snapshot_has_the_permissions_of_its_time(volume):
    root = volume.mount()
    write_files(root, {"was-secret": b"1", "was-open": b"2"})
    (root / "was-secret").chmod(0o600)
    packfs("snapshot", "create", root, "one")
    (root / "was-secret").chmod(0o644)
    (root / "was-open").chmod(0o600)

    def look():
        assert (root / ".packfs/snapshots/one/was-open").read_bytes() == b"2"
        with fails_with(errno.EACCES):
            (root / ".packfs/snapshots/one/was-secret").read_bytes()

    in_child(look, user=NOBODY)


def test_a_past_state_mounts_beside_the_live_one_and_survives_repacking(volume, make_volume, work):
    root = volume.mount()
    files = sample_files(100)
    write_files(root, files)
    volume.flush()
    first = commits(volume)[-1]
    run("rm", "-r", root / "tree")
    write_files(root, {"sealed": b"1"})
    volume.flush()
    write_files(root, {"only-in-the-log": b"2"})

    past = make_volume(root=work / "past").mount(f"as-of={first['number']}")
    latest = make_volume(root=work / "latest").mount("as-of=latest")
    packfs("compact", root, "--full")
    assert_holds(past, files)
    assert_holds(latest, {"sealed": b"1"})
    with fails_with(errno.EROFS):
        (past / "new").touch()

    packfs("clean", root, "--keep", "0")
    refused = packfs("mount", volume.store, work / "gone", "-o", "as-of=1", status=1)
    assert "no longer retained" in refused.stderr


def test_restore_shares_data_and_overwrites_only_if_told(volume):
    root = volume.mount()
    files = {"d/big": noise(6_000_000), "d/sub/small": b"old", "d/kept": b"same"}
    write_files(root, files)
    os.link(root / "d/sub/small", root / "d/twin")
    os.setxattr(root / "d/big", "user.tag", b"1")
    (root / "d/link").symlink_to("kept")
    (root / "d/sub").chmod(0o750)
    packfs("snapshot", "create", root, "good")
    run("rm", "-r", root / "d/big", root / "d/sub", root / "d/twin", root / "d/link")
    assert not (root / "d/big").exists()  # the kernel now remembers that
    write_files(root, {"d/kept": b"changed", "d/newer": b"stays"})
    volume.flush()
    stored = volume.status()["stored_bytes"]

    restore = ("restore", root, "d", "--as-of", "good")
    assert "would create: d/big" in packfs(*restore, "--dry-run", status=1).stdout
    assert not (root / "d/big").exists()
    assert "in the way, left alone: d/kept" in packfs(*restore, status=1).stdout
    with open(root / "d/kept", "rb") as still_open:
        packfs(*restore, "--overwrite")
        assert still_open.read() == b"changed"
    assert volume.status()["stored_bytes"] < stored + 100_000
    assert (root / "d/newer").read_bytes() == b"stays"
    differences = run("rsync", "-naHAXci", f"{root}/.packfs/snapshots/good/d/", root / "d").stdout
    assert [line for line in differences.splitlines() if not line.endswith(" ./")] == []

    packfs("restore", root, "d/sub/small", "--as-of", "good", "--to", "beside")
    packfs("snapshot", "delete", root, "good")
    packfs("clean", root, "--keep", "0")
    assert_holds(
        root, files | {"d/twin": b"old", "d/link": b"same", "d/newer": b"stays", "beside": b"old"}
    )
    volume.check()


def test_expiry_goes_by_arrival_unless_told_otherwise(volume):
    root = volume.mount()
    write_files(root, {"in/old/a": b"1", "in/rewritten": b"2", "in/moved-from": b"3", "out": b"4"})
    time.sleep(3.1)
    write_files(root, {"in/rewritten": b"5", "in/copied": b"6"})
    (root / "in/moved-from").rename(root / "in/moved")
    os.utime(root / "in/copied", (0, 0))
    expire = ("expire", root, "in", "--older-than")
    assert packfs(*expire, "2s", "--dry-run").stdout.splitlines()[:-1] == ["in/old/a", "in/old/"]
    assert (root / "in/old/a").exists()
    packfs(*expire, "2s")
    assert sorted(os.listdir(root / "in")) == ["copied", "moved", "rewritten"]
    assert not (root / "in/old/a").exists()
    packfs(*expire, "30d", "--by", "mtime")
    assert sorted(paths_in(root)) == ["in/moved", "in/rewritten", "out"]
    assert "with its unit" in packfs(*expire, "30", status=2).stderr


def test_a_standing_rule_expires_partitions_and_outlives_a_remount(volume):
    root = volume.mount()
    today = time.strftime("%F")
    stay = {f"t/dt={today}/hh=00/a": b"1", "t/id=20010101/b": b"2", "t/loose": b"3"}
    write_files(root, stay | {"t/dt=2001-01-01/hh=09/c": b"4", "t/year=2001/month=2/d": b"5"})
    volume.umount()
    packfs("expire", volume.store, "t", "--older-than", "7d", "--by", "partition", "--standing")
    volume.mount()
    wait_until(lambda: len(os.listdir(root / "t")) == 3, "the rule to run")
    assert_holds(root, stay)
    assert "/t: older than 7d, by partition" in packfs("expire", root).stdout
    assert "no standing rules" in packfs("expire", root, "t", "--cancel").stdout


def test_a_file_that_is_open_in_a_deleted_snapshot_goes_stale(volume):
    root = volume.mount()
    write_files(root, {"large": bytes(range(256)) * 2**15})
    packfs("snapshot", "create", root, "s")
    with open(root / ".packfs/snapshots/s/large", "rb") as file:
        packfs("snapshot", "delete", root, "s")
        with fails_with(errno.ESTALE):
            os.pread(file.fileno(), 1, 7 << 20)
