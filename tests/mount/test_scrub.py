"""The scrub in the background."""

import json
import random

import pytest

from commands import packfs, wait_until
from metrics import free_port, scrape
from trees import assert_holds, write_files

FILES = {f"{number}": random.Random(number).randbytes(50_000) for number in range(12)}
EAGER = "scrub-interval=1s,repack=off,log-level=debug"


@pytest.fixture
def filled(volume):
    write_files(volume.mount("block-size=128K,repack=off"), FILES)
    packfs("config", volume.root, "parity", "0")
    volume.umount()
    assert len(volume.containers()) >= 5
    return volume


def health(target):
    done = packfs("status", target, "--json", status=None)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    return report


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def test_a_sound_store_is_read_whole_and_gets_no_commit(filled):
    commit = filled.status()["last_commit"]
    port = free_port()
    filled.mount(f"{EAGER},metrics={port}")
    wait_until(lambda: "last_scrub" in filled.status(), "a pass")
    assert scrape(port)["scrubbed_bytes_total"] >= sum(map(len, FILES.values()))
    filled.umount()
    assert filled.status()["last_commit"] == commit


@pytest.mark.parametrize("harm", [flip_a_byte, lambda path: path.unlink()], ids=["rot", "loss"])
def test_damage_fails_status_until_the_container_is_put_back(filled, harm):
    container = filled.containers()[2]
    backup = container.read_bytes()
    harm(container)
    port = free_port()
    filled.mount(f"{EAGER},metrics={port}")
    wait_until(lambda: not health(filled.root)["healthy"], "the scrub")
    samples = scrape(port)
    assert (samples["scrub_damaged_objects"], samples["problems"]) == (1, 1)
    assert samples["errors_total"] >= 1
    filled.umount()
    assert container.name in health(filled.store)["problems"][0]

    container.write_bytes(backup)
    filled.check()
    assert health(filled.store)["healthy"]
    assert_holds(filled.mount(), FILES)


def test_damage_is_forgotten_once_the_store_does_without_the_object(filled):
    flip_a_byte(sorted(filled.store.glob("timeline/*"))[0])
    filled.mount(EAGER)
    wait_until(lambda: not health(filled.root)["healthy"], "the scrub")
    packfs("config", filled.root, "scrub-interval", "0")
    packfs("repair", filled.root)
    assert health(filled.root)["healthy"]


def test_a_pass_keeps_to_its_rate_and_goes_on_after_a_kill(filled, work):
    def scrubbed(log):
        lines = (work / log).read_text().splitlines()
        return [line.split("/")[-1] for line in lines if "scrubbed containers/" in line]

    filled.mount(f"{EAGER},scrub-rate=128K,log={work}/first")
    wait_until(lambda: len(scrubbed("first")) >= 2, "two containers")
    filled.kill()
    names = [container.name for container in filled.containers()]
    assert scrubbed("first") != names

    filled.mount(f"{EAGER},scrub-interval=30d,scrub-rate=0,log={work}/second")
    wait_until(lambda: "last_scrub" in filled.status(), "the rest")
    assert scrubbed("first")[0] not in scrubbed("second")
    assert sorted({*scrubbed("first"), *scrubbed("second")}) == names


def test_what_is_repacked_under_the_scrub_is_no_damage(filled):
    port = free_port()
    filled.mount(f"{EAGER},scrub-rate=1K,metrics={port}")
    wait_until(lambda: scrape(port)["scrub_running"], "a pass to start")
    before = set(filled.containers())
    packfs("compact", filled.root, "--full")
    wait_until(lambda: not before & set(filled.containers()), "the old containers to go")
    packfs("config", filled.root, "scrub-rate", "0")
    wait_until(lambda: "last_scrub" in filled.status(), "its end")
    assert scrape(port)["errors_total"] == 0


def test_a_damaged_record_of_progress_starts_a_pass(filled):
    (filled.store / "scrub").write_bytes(b"noise")
    filled.mount()
    wait_until(lambda: "last_scrub" in filled.status(), "a pass")
