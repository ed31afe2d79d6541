"""Repacking and cleaning, by command and by themselves."""

import json
import os
import signal
import time

from commands import PACKFS, background, packfs, run, wait_until
from trees import assert_holds, noise, sample_files, write_files


def trickle(volume, commits):
    files = {}
    for seed in range(commits):
        batch = sample_files(5, seed)
        write_files(volume.root, batch)
        volume.flush()
        files |= batch
    return files


def members(container):
    return run("tar", "-tf", container).stdout.splitlines()


def test_a_dry_run_shows_the_plan_that_compact_carries_out(volume):
    root = volume.mount("repack=off")
    files = trickle(volume, 6)
    (job,) = json.loads(packfs("compact", root, "--dry-run", "--json").stdout)["jobs"]
    assert (job["containers"], job["new_containers"], len(volume.containers())) == (6, 1, 6)
    packfs("compact", root)
    (container,) = volume.containers()
    assert sorted(members(container)) == sorted(files)
    assert "nothing to do" in packfs("compact", root, "--dry-run").stdout
    assert_holds(volume.remount(), files)


def test_background_repacking_obeys_its_pause_and_its_window(volume):
    root = volume.mount("merge-count=4,repack=off")
    files = trickle(volume, 12)
    later = time.localtime().tm_hour + 12
    for name, value in [("repack-window", f"{later % 24}-{(later + 1) % 24}"), ("repack", "on")]:
        packfs("config", root, name, value)
        time.sleep(1.5)  # a round of upkeep
        assert len(volume.containers()) == 12
    packfs("config", root, "repack-window", "")
    wait_until(lambda: len(volume.containers()) < 8, "a merge")
    assert_holds(root, files)


def test_plain_tar_restores_the_tree_after_a_full_compaction(volume, work):
    root = volume.mount("block-size=1M")
    write_files(root, sample_files(300) | {"large": noise(3_000_000), "gone": b"1", "empty": b""})
    volume.flush()
    (root / "gone").unlink()
    (root / "tree/d0").rename(root / ("long" * 60))
    with open(root / "large", "r+b") as file:
        os.pwrite(file.fileno(), b"changed", 1_500_000)
    os.link(root / "large", root / "tree/twin")
    os.mkfifo(root / "fifo")
    (root / "link").symlink_to("nowhere")
    (root / "hollow").mkdir(0o710)
    packfs("compact", root, "--full", "--archive")
    packfs("clean", root, "--keep", "0")
    (work / "out").mkdir()
    for container in volume.containers():
        run("tar", "-xpf", container, "-C", work / "out")
    assert run("rsync", "-naHci", "--delete", f"{root}/", work / "out").stdout == ""
    assert volume.status()["space"].items() >= {"dead_bytes": 0, "history_bytes": 0}.items()


def test_a_deleted_partition_goes_without_a_rewrite(volume):
    root = volume.mount("keep=0,partition-size=100K")
    for day in (1, 2):
        write_files(root, sample_files(200, day, top=f"dt=2026-01-0{day}"))
    volume.flush()
    first, second = volume.containers()
    assert all(name.startswith("dt=2026-01-01/") for name in members(first))
    run("rm", "-r", root / "dt=2026-01-01")
    volume.flush()
    wait_until(lambda: volume.containers() == [second], "the container to go")


def test_status_follows_deleted_data_until_it_is_freed(volume):
    root = volume.mount("repack=off")
    write_files(root, {"goes": noise(1_000_000), "stays": noise(1_000_000, 2)})
    volume.flush()
    (root / "goes").unlink()
    volume.flush()

    def megabytes():
        space = volume.status()["space"]
        return [round(space[f"{kind}_bytes"] / 1e6) for kind in ("live", "history", "dead")]

    assert "would drop" in packfs("clean", root, "--keep", "0", "--dry-run").stdout
    assert megabytes() == [1, 1, 0]
    packfs("clean", root, "--keep", "0")
    assert megabytes() == [1, 0, 1]
    packfs("compact", root)
    assert megabytes() == [1, 0, 0]


def test_ctrl_c_stops_a_compaction_and_leaves_the_store_sound(volume):
    root = volume.mount("archive-level=19,archive-frame-size=64K")
    text = b" ".join(sample_files(1000).values())
    write_files(root, {str(number): text for number in range(100)})
    volume.flush()
    before = volume.containers()
    with background(PACKFS, "compact", root, "--full", "--archive") as command:
        wait_until(lambda: list(volume.store.glob("containers/*.tmp")), "the work to start")
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 1
    assert sorted(volume.store.glob("containers/*")) == before
    volume.check()
