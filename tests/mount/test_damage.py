"""Flipped bits, cut files and lost folders, and what check and repair make of them."""

import json
import shutil

import pytest

from commands import packfs
from trees import assert_holds, read_files, sample_files, sync, unreadable, write_files

BATCHES = [sample_files(200, seed, top=f"batch{seed}") for seed in range(3)]
FILES = BATCHES[0] | BATCHES[1] | BATCHES[2]
QUIET = "repack=off"


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int((len(data) - 1) * share)] ^= 0x04
    path.write_bytes(data)


def cut(path, share):
    data = path.read_bytes()
    path.write_bytes(data[: int((len(data) - 1) * share)])


each_harm = pytest.mark.parametrize("harm", [flip, cut])
each_place = pytest.mark.parametrize("share", [0, 0.4, 1])


@pytest.fixture
def sealed(volume):
    """An unmounted store with one container for each batch, and no parity."""
    volume.mount(QUIET)
    for batch in BATCHES:
        write_files(volume.root, batch)
        volume.flush()
    packfs("config", volume.root, "parity", "0")
    volume.umount()
    return volume


@pytest.fixture
def logged(volume):
    """A store whose files are only in the synced part of the log."""
    write_files(volume.mount(), FILES)
    sync(volume.root)
    volume.kill()
    volume.detach()
    return volume


def damaged_copies(volume, pattern, harm, share):
    """Harms each matching file in turn, in an otherwise sound store."""
    sound = volume.store.with_name("sound")
    shutil.copytree(volume.store, sound, ignore=shutil.ignore_patterns("control"))
    paths = [path for path in sorted(volume.store.glob(pattern)) if path.stat().st_size]
    assert paths
    for path in paths:
        print("harming", path)
        harm(path, share)
        yield path
        shutil.rmtree(volume.store)
        shutil.copytree(sound, volume.store)


def test_check_passes_a_sound_store(sealed):
    assert json.loads(packfs("check", sealed.store, "--data", "--json").stdout)
    packfs("check", sealed.mount(), "--data")


def test_a_flipped_bit_harms_one_frame_and_check_names_its_files(sealed):
    flip(sealed.containers()[1], 0.4)
    report = packfs("check", sealed.store, "--data", "--json", status=1).stdout
    failed = unreadable(sealed.mount(QUIET), FILES)
    assert failed and failed < BATCHES[1].keys()
    assert {name for name in FILES if name in report} == failed


@each_harm
@each_place
def test_a_damaged_container_harms_no_other(sealed, harm, share):
    harm(sealed.containers()[1], share)
    packfs("check", sealed.store, "--data", status=1)
    assert unreadable(sealed.mount(QUIET), FILES) <= BATCHES[1].keys()


def test_a_missing_container_is_found_without_reading_data(sealed):
    sealed.containers()[1].unlink()
    assert "batch1/" in packfs("check", sealed.store, status=1).stdout
    assert unreadable(sealed.mount(QUIET), FILES) == BATCHES[1].keys()


def test_a_missing_index_is_rebuilt(sealed):
    write_files(sealed.mount(QUIET), {"unsealed": b"only in the log"})
    sealed.kill()
    shutil.rmtree(sealed.store / "index")
    assert_holds(sealed.mount(), FILES | {"unsealed": b"only in the log"})
    sealed.check()


@each_harm
@each_place
def test_a_damaged_index_is_rebuilt(sealed, harm, share):
    for _ in damaged_copies(sealed, "index/*", harm, share):
        assert_holds(sealed.mount(QUIET), FILES)
        sealed.umount()


@each_harm
@each_place
def test_repair_mends_the_timeline_from_the_index(sealed, harm, share):
    for _ in damaged_copies(sealed, "timeline/*", harm, share):
        packfs("check", sealed.store, "--data", status=1)
        packfs("repair", sealed.store)
        shutil.rmtree(sealed.store / "index")
        assert_holds(sealed.mount(QUIET), FILES)
        sealed.umount()


@each_harm
def test_a_damaged_timeline_with_no_index_never_gives_a_smaller_tree(sealed, harm):
    shutil.rmtree(sealed.store / "index")
    for _ in damaged_copies(sealed, "timeline/*", harm, 0.4):
        if sealed.try_mount(QUIET):
            assert_holds(sealed.root, FILES)
            sealed.umount()


@pytest.mark.parametrize("log_lost", [False, True])
def test_repair_salvages_from_the_containers_alone(sealed, log_lost):
    containers = read_files(sealed.store / "containers")
    for folder in ["index", "timeline"] + ["log"] * log_lost:
        shutil.rmtree(sealed.store / folder)
    assert "repair" in packfs("mount", sealed.store, sealed.root, status=1).stderr
    # Nobody can tell what a lost log held, so that repair cannot claim to have saved everything.
    packfs("repair", sealed.store, status=1 if log_lost else 0)
    assert set(containers.values()) <= set(read_files(sealed.store).values())
    assert_holds(sealed.mount(), FILES)
    sealed.check()


def test_repair_says_what_it_could_not_save(sealed):
    victim = sealed.containers()[1]
    cut(victim, 0.4)
    remains = victim.read_bytes()
    for folder in ("index", "timeline"):
        shutil.rmtree(sealed.store / folder)
    done = packfs("repair", sealed.store, status=None)
    assert victim.name in done.stdout + done.stderr
    assert not unreadable(sealed.mount(QUIET + ",keep=0"), BATCHES[0] | BATCHES[2])
    sealed.umount()
    assert remains in read_files(sealed.store).values()


def test_damage_in_the_synced_log_is_not_taken_for_its_end(logged):
    name, data = next((name, data) for name, data in BATCHES[1].items() if len(data) > 500)
    [segment] = [path for path in logged.store.glob("log/*") if data in path.read_bytes()]
    stored = segment.read_bytes()
    flip(segment, (stored.index(data) + 100) / len(stored))
    assert name in packfs("check", logged.store, "--data", status=1).stdout
    assert unreadable(logged.mount(), FILES) == {name}
    assert unreadable(logged.remount(), FILES) == {name}


@each_harm
@each_place
@pytest.mark.parametrize("pattern", ["log/*", "packfs.conf"])
def test_other_damage_is_refused_or_gives_right_data(logged, pattern, harm, share, capfd):
    for _ in damaged_copies(logged, pattern, harm, share):
        if logged.try_mount():
            assert len(unreadable(logged.root, FILES)) <= 1
            logged.umount()
        else:
            assert str(logged.store) in capfd.readouterr().err
