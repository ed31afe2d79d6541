"""Parity, and mending from a copy or from the originals, as a user meets them."""

import json
import os
import shutil

import pytest

from commands import PACKFS, injecting, packfs, run, wait_until
from metrics import free_port, scrape
from trees import assert_holds, noise, read_files, sample_files, unreadable, write_files

FILES = sample_files(300) | {"large": noise(5 << 20)}


def overwrite(path, offset, count):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(noise(count, seed=9))


def status(target):
    return json.loads(packfs("status", target, "--json").stdout)


@pytest.fixture
def source(work):
    write_files(work / "source", FILES)
    return work / "source"


@pytest.fixture
def imported(volume, source):
    packfs("import", source, volume.store)
    return volume


@pytest.fixture
def harmed(imported, work):
    """Beyond the reach of its parity, and with a sound copy."""
    packfs("copy", imported.store, work / "copy")
    (container,) = imported.containers()
    overwrite(container, container.stat().st_size - 1_000_000, 900_000)
    assert "large" in packfs("check", imported.store, "--data", status=1).stdout
    return imported


def test_a_mount_heals_every_object_and_says_so(imported, capfd):
    folders = "containers", "leaves", "timeline"
    objects = {
        path: path.read_bytes() for name in folders for path in imported.store.glob(f"{name}/*")
    }
    for path, data in objects.items():
        burst = max(min(4096, len(data)), len(data) // 100)
        overwrite(path, len(data) - burst, burst)
    shutil.rmtree(imported.store / "index")
    assert_holds(imported.mount(f"metrics={(port := free_port())}"), FILES)
    (container,) = imported.containers()
    wait_until(lambda: container.read_bytes() == objects[container], "the container to be replaced")
    packfs("check", imported.root, "--data")
    assert {path: path.read_bytes() for path in objects} == objects
    healed = {each["object"] for each in status(imported.root)["healed"] if each["replaced"]}
    assert healed == {str(path.relative_to(imported.store)) for path in objects}
    assert scrape(port)["healed_objects"] == len(objects)
    assert f"of containers/{container.name}" in capfd.readouterr().err


@pytest.mark.root
def test_read_only_media_give_the_right_bytes(volume_on_disk, disk, source):
    packfs("import", source, volume_on_disk.store)
    (container,) = volume_on_disk.containers()
    os.truncate(container, container.stat().st_size - 30_000)
    run("mount", "-o", "remount,ro", disk.root)
    assert_holds(volume_on_disk.mount("ro"), FILES)
    assert container.name in packfs("check", volume_on_disk.store, "--data").stdout


@pytest.mark.root
def test_sectors_that_give_eio_cost_nothing(imported):
    (container,) = imported.containers()
    root = imported.mount()
    assert (root / "large").read_bytes()[:10] == FILES["large"][:10]
    # The read, and its repetition for one page.
    with injecting(
        imported.worker, "pread64", "error=EIO:when=1..2", "-P", container, "-o", os.devnull
    ):
        assert_holds(imported.root, FILES)


def test_healthy_reads_never_open_parity(imported, work):
    run(
        "strace",
        "-fo",
        work / "calls",
        "-e",
        "trace=openat",
        PACKFS,
        "export",
        imported.store,
        work / "out",
    )
    assert_holds(work / "out", FILES)
    calls = (work / "calls").read_text()
    assert "/containers/" in calls
    assert "/parity" not in calls


def test_beyond_parity_only_the_files_that_were_hit_fail(harmed):
    failed = unreadable(harmed.mount(), FILES)
    report = packfs("check", harmed.root, "--data", "--json", status=1).stdout
    assert {each.get("path") for each in json.loads(report)["damage"]} - {None} == failed


def test_damaged_parity_harms_nothing_and_is_written_anew(imported):
    parity = read_files(imported.store / "parity")
    for name, data in parity.items():
        overwrite(imported.store / "parity" / name, 0, len(data) // 2)
    assert_holds(imported.mount(), FILES)
    packfs("check", imported.root, "--data")
    assert read_files(imported.store / "parity") == parity
    assert not status(imported.root)["healed"]


@pytest.mark.root
def test_upkeep_adds_parity_to_an_upgraded_store(released, make_volume):
    volume = make_volume(released / "store")
    volume.mount("repack=off")
    assert "upgrade" in packfs("config", volume.root, "parity", "5", status=2).stderr
    packfs("upgrade", volume.root)
    names = {path.name for path in volume.containers()}
    parity = volume.store / "parity/containers"
    wait_until(lambda: names <= {path.name for path in parity.glob("*")}, "parity")


def test_rot_in_the_settings_is_told_from_an_edit(imported):
    packfs("config", imported.store, "keep", "7d")
    settings = imported.store / "packfs.conf"
    before = settings.stat()
    settings.write_text(settings.read_text().replace("7d", "3d"))
    os.utime(settings, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert packfs("config", imported.store, "keep").stdout == "7d\n"
    os.utime(settings, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    assert packfs("config", imported.store, "keep").stdout == "3d\n"


@pytest.mark.parametrize("donor", ["copy", "source", "source.tar"])
@pytest.mark.parametrize("mounted", [False, True])
def test_repair_takes_lost_bytes_from_elsewhere(harmed, work, donor, mounted):
    run("tar", "-cf", "source.tar", "source", cwd=work)
    packfs("repair", harmed.mount() if mounted else harmed.store, "--from", donor, cwd=work)
    assert status(harmed.store)["healthy"]
    assert_holds(harmed.root if mounted else harmed.mount(), FILES)
    harmed.check()


def test_importing_the_source_again_mends(harmed, source):
    done = json.loads(packfs("import", source, harmed.store, "--json").stdout)
    assert 0 < done["replaced"] < len(FILES)
    assert status(harmed.store)["healthy"]
    harmed.check()
    assert_holds(harmed.mount(), FILES)


def test_a_copy_never_gets_damage(harmed, work):
    assert "repair" in packfs("copy", harmed.store, work / "second", status=1).stderr
    assert not list(work.glob("second/containers/*"))
    packfs("copy", harmed.store, work / "copy", "--verify")
    packfs("check", work / "copy", "--data")


def test_a_remote_copy_mends_and_has_no_parity(harmed, server, reach, place, work):
    packfs("copy", work / "copy", url := reach(server))
    assert packfs("config", url, "parity").stdout == "0\n"
    assert not [name for name in server.objects(place) if "parity" in name]
    packfs("repair", harmed.store, "--from", url)
    assert_holds(harmed.mount(), FILES)


def test_a_remote_store_heals_if_it_is_given_parity(minio, reach, host, place, source):
    packfs("import", source, url := reach(minio))
    packfs("config", url, "parity", "2")
    packfs("compact", url)
    (name,) = [name for name in minio.objects(place) if name.startswith("containers/")]
    stored = minio.request("GET", f"{place}/{name}")
    minio.request("PUT", f"{place}/{name}", body=stored[:9000] + bytes(4096) + stored[13096:])
    volume = host("writer", url, "grace=0")
    assert_holds(volume.root, FILES)
    wait_until(lambda: not any(name in each for each in minio.objects(place)), "it to be replaced")
    assert [each["object"] for each in status(volume.root)["healed"]] == [name]
    packfs("check", volume.root, "--data")
