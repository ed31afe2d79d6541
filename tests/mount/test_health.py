"""Damage shows in status and the metrics, whoever has met it, until it is mended."""

import json

import pytest

from commands import packfs, wait_until
from metrics import free_port, scrape
from trees import assert_holds, noise, unreadable, write_files

FILES = {"harmed": noise(50_000, 1), "sound": noise(50_000, 2)}
QUIET = "repack=off,scrub-interval=0"


def problems(target):
    done = packfs("status", target, "--json", status=None)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    return [] if report["healthy"] else report["problems"]


@pytest.fixture
def harmed(volume):
    """Nobody has met the damage yet. `put_back` undoes it."""
    packfs("init", volume.store, "-o", "parity=0")
    volume.mount(QUIET)
    for name, data in FILES.items():
        write_files(volume.root, {name: data})
        volume.flush()
    volume.umount()
    container = volume.containers()[0]
    sound = container.read_bytes()
    container.write_bytes(sound[:20_000] + bytes([sound[20_000] ^ 1]) + sound[20_001:])
    volume.put_back = lambda: container.write_bytes(sound)
    assert not problems(volume.store)
    return volume


def reading_in_a_mount(options):
    def read(volume):
        assert unreadable(volume.mount(options), FILES) == {"harmed"}
        assert problems(volume.root)
        volume.umount()

    return read


def scrubbing(volume):
    volume.mount("repack=off,scrub-interval=1s")
    wait_until(lambda: problems(volume.root), "the scrub")
    volume.umount()


FINDERS = {
    "mount": reading_in_a_mount(QUIET),
    "read-only mount": reading_in_a_mount("ro"),
    "cat": lambda volume: packfs("cat", volume.store, "harmed", status=1),
    "export": lambda volume: packfs("export", volume.store, f"{volume.store}.tar", status=1),
    "check": lambda volume: packfs("check", volume.store, "--data", status=1),
    "repack": lambda volume: packfs("compact", volume.store, "--full", status=1),
    "scrub": scrubbing,
}


@pytest.mark.parametrize("finder", FINDERS)
def test_damage_shows_across_mounts_until_its_container_is_put_back(harmed, finder):
    name = harmed.containers()[0].name
    FINDERS[finder](harmed)
    packfs("check", harmed.store, status=None)  # which reads no data, and so proves nothing
    assert name in problems(harmed.store)[0]

    port = free_port()
    harmed.mount(f"{QUIET},metrics={port}")
    assert name in problems(harmed.root)[0]
    assert (scrape(port)["damaged_objects"], scrape(port)["problems"]) == (1, 1)
    harmed.put_back()
    harmed.check()
    assert not problems(harmed.root)
    assert (scrape(port)["damaged_objects"], scrape(port)["problems"]) == (0, 0)
    assert_holds(harmed.root, FILES)


def test_damage_goes_with_the_last_file_that_it_harms(harmed):
    assert unreadable(harmed.mount(QUIET), FILES) == {"harmed"}
    (harmed.root / "harmed").unlink()
    packfs("clean", harmed.root, "--keep", "0")
    assert not problems(harmed.root)
    harmed.umount()
    assert not problems(harmed.store)
