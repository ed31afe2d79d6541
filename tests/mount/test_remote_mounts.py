"""Mounts and commands on real S3 and HDFS. Each state directory stands for a machine."""

import errno
import json
import os
import shutil
import threading
import time

import pytest

from commands import fails_with, packfs, run, wait_until
from machine import REPOSITORY
from trees import assert_holds, noise, read_files, sample_files, sync, write_files


def status(target, **options):
    return json.loads(packfs("status", target, "--json", **options).stdout)


def test_files_land_as_few_objects_and_come_back_on_another_machine(server, reach, host, place):
    url = reach(server)
    files = sample_files(400) | {"large": noise(20 << 20)}
    first = host("first", url)
    write_files(first.root, files)
    packfs("config", url, "keep", "3d")
    packfs("snapshot", "create", url, "one")
    first.flush()
    assert status(url)["pending"] == {"bytes": 0, "commits": 0, "seconds": 0}
    assert not list(first.state.glob("containers/*"))
    first.umount()
    assert len(server.objects(place)) < 12
    shutil.rmtree(first.state)

    second = host("second", url)
    assert_holds(second.root, files)
    assert packfs("config", url, "keep").stdout == "3d\n"
    (second.root / "large").unlink()
    packfs("snapshot", "delete", second.root, "one")
    packfs("clean", second.root, "--keep", "0")
    packfs("compact", second.root, "--full")
    second.umount()
    assert sum(server.objects(place).values()) < 1 << 20


@pytest.mark.deadline(1200)
def test_a_source_tree_becomes_under_50_objects(server, reach, host, place):
    tree = os.environ.get("PACKFS_SOURCE_TREE", REPOSITORY / "packer")
    first = host("first", reach(server))
    run("cp", "-a", f"{tree}/.", first.root, timeout=600)
    first.umount()
    print(len(objects := server.objects(place)), "objects")
    assert len(objects) < 50
    run("diff", "-r", "--no-dereference", tree, host("second", reach(server)).root, timeout=600)


def test_every_command_takes_a_url(server, reach, work):
    url = reach(server)
    files = sample_files(30) | {"a": b"1"}
    write_files(work / "source", files)
    assert "not a packfs store" in packfs("status", url, status=1).stderr
    packfs("import", work / "source", url, "--verify")
    packfs("snapshot", "create", url, "one")
    time.sleep(1)  # ages are whole seconds
    packfs("expire", url, "tree", "--older-than", "0")
    packfs("restore", url, "tree", "--as-of", "one")
    packfs("verify", work / "source", url, "--remove-source")
    for command in ["compact", "--full"], ["clean"], ["flush"], ["check", "--data"], ["repair"]:
        packfs(command[0], url, *command[1:])
    shutil.rmtree(work / "xdg")
    assert status(url)["files"] == len(files)
    assert "import" in packfs("log", url).stdout
    assert "deleted" in packfs("changes", url, "--since", "one").stdout
    assert packfs("ls", url).stdout.split() == ["a", "tree"]
    assert packfs("cat", url, "a").stdout == "1"
    packfs("export", url, work / "out")
    assert_holds(work / "out", files)


def test_copy_between_all_three(minio, hdfs, reach, volume, work, place):
    s3, webhdfs = reach(minio), reach(hdfs)
    files = {}
    volume.mount()
    for turn in range(2):
        files |= (fresh := sample_files(30, turn, f"t{turn}"))
        write_files(volume.root, fresh)
        packfs("snapshot", "create", volume.root, f"s{turn}")
        for source, destination in (volume.root, s3), (s3, webhdfs), (webhdfs, work / "back"):
            done = packfs("copy", source, destination, "--json")
            assert json.loads(done.stdout)["containers"] == 1
    packfs("export", work / "back", work / "out", "--as-of", "s1")
    assert_holds(work / "out", files)
    packfs("snapshot", "create", s3, "own")
    assert "of its own" in packfs("copy", volume.root, s3, status=1).stderr


def test_what_is_no_store_or_no_safe_server_is_refused(minio, make_proxy, reach, work, place):
    proxy = make_proxy(minio)
    proxy.strip_if_none_match = True
    assert "absent" in packfs("mount", reach(proxy), work / "mount", status=1).stderr
    minio.request("PUT", f"{place}/theirs", body=b"1")
    url = reach(minio)
    assert "not empty" in packfs("mount", url, work / "mount", status=1).stderr
    assert minio.objects(place) == {"theirs": 1}
    write_files(work, {"state/mine": b""})
    options = ("-o", f"state={work}/state")
    assert "not empty" in packfs("mount", url + "2", work / "mount", *options, status=1).stderr


def test_a_faulty_network_and_a_restart_mid_upload_lose_nothing(server, make_proxy, reach, host):
    proxy = make_proxy(server, rate=0.15)
    writer = host("writer", reach(proxy), "merge-count=2,grace=0,keep=0")
    files = {}
    for turn in range(3):
        files |= (fresh := sample_files(20, turn) | {"again": noise(200_000, turn)})
        write_files(writer.root, fresh)
        writer.flush()

    uploading = threading.Event()
    proxy.choose = lambda method, target: uploading.set() if "tar.zst" in target else None
    files["large"] = noise(40 << 20)
    write_files(writer.root, {"large": files["large"]})
    packfs("snapshot", "create", writer.root, "sealed")
    assert uploading.wait(60)
    server.stop()
    server.start()
    wait_until(lambda: packfs("flush", writer.root, status=None).returncode == 0, "a flush", 90)
    writer.umount()
    assert proxy.injected
    assert_holds(host("reader", reach(server), "ro").root, files)


@pytest.mark.deadline(240)
def test_an_outage_stops_neither_writes_nor_cached_reads(minio, make_proxy, reach, host):
    proxy = make_proxy(minio)
    url = reach(proxy)
    writer = host("writer", url, "seal-size=256K,repack=off")
    files = {"cached": noise(9000, 1), "far": noise(9000, 2), "grows": noise(9000, 3)}
    for name, data in files.items():
        write_files(writer.root, {name: data})
        writer.flush()
    writer.remount(writer.options)
    assert (writer.root / "cached").read_bytes() == files["cached"]
    writer.remount(writer.options)

    proxy.choose = lambda method, target: "reset"
    failures = []

    def read_far():
        with fails_with(errno.EIO):
            (writer.root / "far").read_bytes()
        failures.append("far")

    reader = threading.Thread(target=read_far)
    reader.start()
    with open(writer.root / "grows", "ab") as grows:
        grows.write(b"more")
    files["grows"] += b"more"
    files |= (fresh := {f"new/{i}": noise(100_000, i) for i in range(20)})
    write_files(writer.root, fresh)
    sync(writer.root)
    assert (writer.root / "cached").read_bytes() == files["cached"]
    assert "pending" in packfs("flush", writer.root, status=1).stderr
    assert status(writer.root, status=1)["pending"]["bytes"] > 2_000_000
    reader.join()
    assert failures == ["far"]

    writer.kill()
    assert status(writer.state)["pending"]["commits"] > 0
    proxy.choose = lambda method, target: None
    writer.mount(writer.options)
    wait_until(lambda: status(writer.root, status=None)["pending"]["commits"] == 0, "catching up")
    assert_holds(host("reader", url, "ro").root, files)


def test_of_racing_writers_one_wins(server, reach, make_volume, work):
    url = reach(server)
    racers = [make_volume(url, work / f"racer{i}") for i in range(4)]
    for racer in racers:
        racer.start(f"state={racer.root}-state")
    wait_until(lambda: all(each.has_ended() or each.serving() for each in racers), "a verdict")
    (winner,) = [each for each in racers if each.serving()]
    late = packfs("mount", url, work / "late", "-o", f"state={work}/late-state", status=1)
    assert f"process {winner.pid}" in late.stderr and "take-over" in late.stderr


@pytest.mark.deadline(240)
@pytest.mark.parametrize("paused_at", ["tar.zst", ".commit", "DELETE"])
def test_a_writer_paused_through_a_take_over_and_a_cleaning_forks_nothing(
    server, make_proxy, reach, host, work, paused_at
):
    proxy = make_proxy(server)
    old = host("old", reach(proxy), "grace=0,keep=0")
    files = sample_files(20) | {"replaced": b"1"}
    write_files(old.root, files)
    old.flush()
    paused, resumed = threading.Event(), threading.Event()

    def pause(method, target):
        writes = method == ("DELETE" if paused_at == "DELETE" else "PUT")
        if writes and ("tar.zst" if paused_at == "DELETE" else paused_at) in target:
            paused.set()
            resumed.wait(100)

    proxy.choose = pause
    if paused_at == "DELETE":
        packfs("compact", old.root, "--full")
        assert paused.wait(30)
    write_files(old.root, {"unsent": b"old"})
    packfs("snapshot", "create", old.root, "unsent")
    assert paused.wait(30)
    write_files(old.root, {"in the log": b"old"})

    url = reach(server)
    new = host("new", url, "take-over,grace=0,keep=0")
    assert_holds(new.root, files)
    files |= (fresh := {"replaced": b"2", "new": b"new"})
    write_files(new.root, fresh)
    packfs("compact", new.root, "--full")
    packfs("clean", new.root, "--keep", "0")
    new.flush()
    resumed.set()
    assert "taken over" in packfs("flush", old.root, status=1).stderr
    with fails_with(errno.EROFS):
        (old.root / "refused").touch()
    assert "never sent" in packfs("umount", old.root, status=1).stderr
    old.expect_failure()
    new.umount()

    again = host("again", url)
    assert_holds(again.root, files)
    packfs("check", again.root, "--data")
    # What the old writer never sent is still to be had, though the rest has been repacked away.
    packfs("export", old.state, work / "salvaged", status=None)
    salvaged = read_files(work / "salvaged")
    assert salvaged["unsent"] == salvaged["in the log"] == b"old"


def follow_through_changes(writer, follower):
    def shows(files):
        try:
            return read_files(follower.root) == files
        except FileNotFoundError:
            return False

    files = {}
    for turn in range(4):
        assert not (follower.root / f"t{turn}").exists()
        files |= (fresh := sample_files(10, turn, f"t{turn}") | {"same": b"%d" % turn})
        write_files(writer.root, fresh)
        os.utime(writer.root / "same", (1, 1))
        if turn == 2:
            shutil.rmtree(writer.root / "t0")
            files = {name: data for name, data in files.items() if not name.startswith("t0")}
        if turn >= 2:
            packfs("compact", writer.root, "--full")
            packfs("clean", writer.root, "--keep", "0")
        writer.flush()
        wait_until(lambda files=files: shows(files), f"turn {turn} to show")
    with fails_with(errno.EROFS):
        (follower.root / "refused").touch()
    return files


def test_a_follower_of_a_local_store(volume, make_volume, work):
    volume.mount("keep=0")
    follower = make_volume(volume.store, work / "follower")
    follower.mount("ro,follow=1s")
    follow_through_changes(volume, follower)


def test_readers_survive_repacking_cleaning_and_a_take_over(server, reach, host):
    url = reach(server)
    writer = host("writer", url, "grace=0")
    follower = host("follower", url, "ro,follow=1s")
    files = follow_through_changes(writer, follower)
    packfs("snapshot", "create", writer.root, "kept")
    writer.flush()
    fixed = host("fixed", url, "as-of=kept,disk-cache-size=0")
    writer.kill()
    heir = host("heir", url, "take-over,grace=0")
    write_files(heir.root, {"heir": b"1"})
    packfs("compact", heir.root, "--full")
    packfs("clean", heir.root, "--keep", "0")
    heir.flush()
    assert_holds(fixed.root, files)
    wait_until((follower.root / "heir").exists, "the new writer's file")
    assert_holds(follower.root, files | {"heir": b"1"})


def test_check_reads_the_server_and_repair_mends_its_timeline(minio, reach, host, place):
    url = reach(minio)
    writer = host("writer", url, "grace=0")
    write_files(writer.root, {"file": noise(9000)})
    writer.flush()
    writer.remount(writer.options)
    assert (writer.root / "file").read_bytes() == noise(9000)
    (commit,) = [name for name in minio.objects(place) if name.endswith(".commit")]
    minio.request("PUT", f"{place}/{commit}", body=b"rot")
    assert commit in packfs("check", writer.root, status=1).stdout
    packfs("repair", writer.root)
    assert_holds(host("reader", url, "ro").root, {"file": noise(9000)})
    (container,) = [name for name in minio.objects(place) if name.endswith(".tar.zst")]
    minio.request("DELETE", f"{place}/{container}")
    assert container in packfs("check", writer.root, status=1).stdout


def test_a_writer_keeps_out_of_a_store_made_anew_in_its_place(minio, reach, host, place):
    url = reach(minio)
    old = host("old", url)
    old.flush()
    for name in minio.objects(place):
        minio.request("DELETE", f"{place}/{name}")
    new = host("new", url)
    write_files(old.root, {"old": b"1"})
    assert "taken over" in packfs("flush", old.root, status=1).stderr
    old.kill()
    assert_holds(new.remount(new.options), {})


def test_a_damaged_writer_record_needs_a_take_over(minio, reach, host, place, work):
    url = reach(minio)
    for name in "first", "second":
        writer = host(name, url, "take-over")
        write_files(writer.root, {name: b"1"})
        writer.flush()
        writer.kill()
    last = max(name for name in minio.objects(place) if name.startswith("writers/"))
    minio.request("PUT", f"{place}/{last}", body=b"rot")
    assert "damaged" in packfs("mount", url, work / "refused", status=1).stderr
    assert_holds(host("third", url, "take-over").root, {"first": b"1", "second": b"1"})


def test_a_url_at_another_endpoint_is_not_the_mounted_store(minio, make_proxy, reach, host):
    url = reach(minio)
    host("writer", url)
    assert status(url)["mounted"]
    assert not status(reach(make_proxy(minio)))["mounted"]
    reach(minio)


def test_a_backup_takes_writes_after_an_interrupted_copy(minio, reach, host, volume, place):
    url = reach(minio)
    write_files(volume.mount(), {"copied": b"1"})
    packfs("copy", volume.root, url)
    write_files(volume.root, {"half copied": b"2"})
    volume.flush()
    late = volume.containers()[-1]
    minio.request("PUT", f"{place}/containers/{late.name}", body=late.read_bytes())
    heir = host("heir", url)
    write_files(heir.root, {"new": b"3"})
    assert_holds(heir.remount(heir.options), {"copied": b"1", "new": b"3"})


def test_copy_spares_containers_whose_timeline_is_lost(minio, reach, volume, place):
    volume.mount()
    url = reach(minio)
    packfs("copy", volume.root, url)
    for name in minio.objects(place):
        if name.startswith("timeline/"):
            minio.request("DELETE", f"{place}/{name}")
    only = "containers/0000000009-0000000009.tar.zst"
    minio.request("PUT", f"{place}/{only}", body=b"all that is left")
    packfs("copy", volume.root, url, status=1)
    assert only in minio.objects(place)
