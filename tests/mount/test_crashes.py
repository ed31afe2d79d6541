"""Kills and power cuts under load.

PACKFS_KILLS and PACKFS_POWER_CUTS set the number of rounds, and PACKFS_SEED the workload.
"""

import os
import random
import time
from subprocess import PIPE

import pytest

from commands import background, run
from load import Load
from trees import assert_holds, sample_files, sync, write_files
from volume import BUSY

KILLS = int(os.environ.get("PACKFS_KILLS", 20))
POWER_CUTS = int(os.environ.get("PACKFS_POWER_CUTS", 8))
SEED = int(os.environ.get("PACKFS_SEED", 1))
# Leaves so small that the few files of a load get into them.
OPTIONS = BUSY + ",leaf-files=2"


def crash_repeatedly(volume, rounds, disk=None):
    """Cuts the power of `disk` if there is one, and otherwise kills the daemon."""
    rng = random.Random(SEED)
    root = volume.mount(OPTIONS)
    bystanders = sample_files(100)
    write_files(root / "still", bystanders)
    loads = [Load(root / name, rng.random()) for name in ("first", "second")]

    bursts = {}
    leaf_objects = set()

    def tell_loads():
        for load in loads:
            load.powered = False

    for number in range(rounds):
        print("round", number)
        # New files for a leaf, and an end to one that the last round has put into one.
        if bursts:
            (root / "bursts" / bursts.popitem()[0]).unlink()
        write_files(root / "bursts", burst := sample_files(4, number, str(number)))
        bursts |= burst
        sync(root)
        for load in loads:
            load.start()
        time.sleep(rng.uniform(0.01, 0.25))
        assert [load.error for load in loads] == [None, None]
        if disk:
            disk.cut_power(just_before=tell_loads)
        volume.kill()
        for load in loads:
            load.join()
        if disk:
            disk.restore_power()
        leaf_objects.update(volume.leaf_objects())
        if rng.random() < 0.25:  # once more, during recovery
            volume.start(OPTIONS)
            time.sleep(rng.uniform(0, 0.04))
            volume.kill()
        volume.mount(OPTIONS)
        for load in loads:
            load.verify(only_synced=disk is not None)
        assert_holds(root / "still", bystanders)
        assert_holds(root / "bursts", bursts)
        if number % 3 == 0:
            volume.flush()
        if number % 20 == 0:
            volume.check()
    assert len(leaf_objects) >= (rounds + 1) // 3, "the crashes have met too few leaves"
    volume.umount()
    volume.check()


@pytest.mark.deadline(120 + 5 * KILLS)
def test_a_kill_loses_no_call_that_returned(volume):
    crash_repeatedly(volume, KILLS)


@pytest.mark.root
@pytest.mark.deadline(120 + 10 * POWER_CUTS)
def test_a_power_cut_loses_nothing_that_was_synced(volume_on_disk, disk):
    crash_repeatedly(volume_on_disk, POWER_CUTS, disk)


@pytest.mark.root
def test_a_power_cut_spares_what_is_a_few_seconds_old(volume_on_disk, disk):
    files = sample_files(50)
    write_files(volume_on_disk.mount(), files)
    time.sleep(3)
    (disk.root / "witness").write_bytes(b"never synced")
    # It keeps a copy of the mounts, as tests that run beside this one do.
    with background("unshare", "--mount", "sh", "-c", "echo; exec sleep 60", stdout=PIPE) as other:
        other.stdout.readline()
        disk.cut_power()
        volume_on_disk.kill()
        disk.restore_power()
    assert not run("cat", disk.root / "witness", status=None).stdout, "the cut lost nothing"
    assert_holds(volume_on_disk.mount(), files)
