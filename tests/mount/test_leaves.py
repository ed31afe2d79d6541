"""Files that are in leaves, wherever a store is read or written."""

import json
import os
import shutil
import tarfile

import pytest

from commands import packfs, wait_until
from foreign import member, tar_of
from trees import assert_holds, read_files, sample_files, write_files


def land(volume, files):
    write_files(volume.root, files)
    volume.flush()
    return files


def disturb(root, files):
    """Overwrites, deletes, renames and links some of them. Returns what there is then."""
    files = dict(files)
    overwritten, deleted, renamed, linked = list(files)[10:130:30]
    times = (root / overwritten).stat()
    files[overwritten] = b"x" * times.st_size
    write_files(root, {overwritten: files[overwritten]})
    os.utime(root / overwritten, ns=(times.st_atime_ns, times.st_mtime_ns))
    (root / deleted).unlink()
    del files[deleted]
    (root / renamed).rename(root / f"{renamed}.moved")
    files[f"{renamed}.moved"] = files.pop(renamed)
    os.link(root / linked, root / f"{linked}.link")
    files[f"{linked}.link"] = files[linked]
    return files


def repack(volume):
    packfs("compact", volume.root, "--full")
    packfs("clean", volume.root, "--keep", "0")
    volume.flush()


def remote_leaves(server, place):
    return {name.split("/")[1] for name in server.objects(place) if name.startswith("leaves/")}


def test_another_machine_goes_on_from_an_empty_state_directory(server, reach, host, place):
    first = host("first", reach(server))
    files = land(first, sample_files(150))
    sent = remote_leaves(server, place)
    first.umount()
    shutil.rmtree(first.state)

    second = host("second", reach(server))
    assert sent and set(os.listdir(second.state / "leaves")) == sent
    assert_holds(second.root, files)
    files = disturb(second.root, files)
    repack(second)
    second.umount()
    assert remote_leaves(server, place) == set(os.listdir(second.state / "leaves"))
    assert_holds(host("reader", reach(server), "ro").root, files)


def test_a_take_over_finds_the_leaves_that_were_sent(minio, make_proxy, reach, host, place):
    proxy = make_proxy(minio)
    old = host("old", reach(proxy))
    files = land(old, sample_files(150))
    proxy.choose = lambda method, target: "busy" if ".commit" in target else None
    write_files(old.root, sample_files(100, 2, "unsent"))
    packfs("snapshot", "create", old.root, "unsent")
    wait_until(lambda: len(remote_leaves(minio, place)) == 2, "a leaf object with no commit")
    old.kill()

    heir = host("heir", reach(minio), "take-over")
    assert_holds(heir.root, files)
    files = disturb(heir.root, files) | land(heir, sample_files(100, 3, "heir"))
    heir.umount()
    assert remote_leaves(minio, place) == set(os.listdir(heir.state / "leaves"))
    assert_holds(host("reader", reach(minio), "ro").root, files)
    heir.check()


def follow_changes_in_leaves(writer, follower):
    def shows(files):
        try:
            return read_files(follower.root) == files
        except FileNotFoundError:
            return False

    files = land(writer, sample_files(150))
    assert writer.status()["space"]["leaf_bytes"] > 0
    wait_until(lambda: shows(files), "the files")
    for repacks in False, True:
        files = disturb(writer.root, files)
        repack(writer) if repacks else writer.flush()
        wait_until(lambda files=files: shows(files), "the changes")
        assert {(follower.root / name).stat().st_nlink for name in files if ".link" in name} == {2}


def test_a_follower_of_a_local_store(volume, make_volume, work):
    volume.mount("keep=0")
    follower = make_volume(volume.store, work / "follower")
    follower.mount("ro,follow=1s")
    follow_changes_in_leaves(volume, follower)


def test_a_follower_of_a_remote_store(minio, reach, host):
    writer = host("writer", reach(minio), "grace=0")
    follow_changes_in_leaves(writer, host("follower", reach(minio), "ro,follow=1s"))


def test_an_outage_stops_no_listing_and_no_change(minio, make_proxy, reach, host):
    proxy = make_proxy(minio)
    first = host("first", reach(proxy))
    files = land(first, sample_files(150))
    first.umount()
    writer = host("writer", reach(proxy), "repack=off")
    proxy.choose = lambda method, target: "reset"
    assert {name: (writer.root / name).stat().st_size for name in files} == {
        name: len(data) for name, data in files.items()
    }
    files = disturb(writer.root, files)
    write_files(writer.root, fresh := sample_files(100, 2, "fresh"))
    packfs("snapshot", "create", writer.root, "in-the-outage")
    assert len(os.listdir(writer.state / "leaves")) == 2
    writer.kill()
    proxy.choose = lambda method, target: None
    writer.mount(writer.options)
    writer.flush()
    assert_holds(host("reader", reach(minio), "ro").root, files | fresh)


def test_a_copy_mirrors_the_leaves(volume, make_volume, work):
    copy = make_volume(work / "copy", work / "copied")
    volume.mount()
    files = land(volume, sample_files(150))
    for _ in range(2):
        packfs("copy", volume.root, copy.store)
        names = [path.name for path in volume.leaf_objects()]
        assert names and [path.name for path in copy.leaf_objects()] == names
        assert_holds(copy.mount("ro"), files)
        copy.umount()
        copy.check()
        files = disturb(volume.root, files)
        repack(volume)


def read_beside_repacking(writer, reader, leaf_objects):
    before = leaf_objects()
    files = sample_files(150)
    disturb(writer.root, files)
    packfs("compact", writer.root, "--full")
    wait_until(lambda: before and not before & leaf_objects(), "the old leaves to go")
    assert_holds(reader.root, files)


def test_a_local_reader_keeps_its_tree_while_the_writer_repacks(volume, make_volume, work):
    volume.mount()
    land(volume, sample_files(150))
    reader = make_volume(volume.store, work / "reader")
    reader.mount("ro")
    read_beside_repacking(volume, reader, lambda: set(volume.leaf_objects()))


def test_a_remote_reader_keeps_its_tree_while_the_writer_repacks(minio, reach, host, place):
    writer = host("writer", reach(minio), "grace=0")
    land(writer, sample_files(150))
    packfs("snapshot", "create", writer.root, "read")
    writer.flush()
    reader = host("reader", reach(minio), "as-of=read,disk-cache-size=0")
    read_beside_repacking(writer, reader, lambda: remote_leaves(minio, place))


def import_members(volume, work, members, **options):
    (work / "source.tar").write_bytes(tar_of(*members))
    done = packfs("import", work / "source.tar", volume.store, "--json", **options)
    assert volume.leaf_objects()
    volume.check()
    return json.loads(done.stdout)


def events(volume):
    return packfs("changes", volume.store, "--since", "0").stdout.splitlines()


def plain_files(directory, count=100):
    return {f"{directory}/{index}": b"%d" % index for index in range(count)}


ODD_ONES = {
    "hard link": (member("d/link", type=tarfile.LNKTYPE, linkname="d/7"), {"d/link": b"7"}),
    "repeated name": (member("d/7", b"again"), {"d/7": b"again"}),
    "repeated elsewhere": (member("c/7", b"again"), {"c/7": b"again"}),
    "file in the way": (member("d/7/below", b"refused"), {}),
    "file far in the way": (member("c/7/far/below", b"refused"), {}),
    "directory in the way": (member("c", b"refused"), {}),
}


@pytest.mark.parametrize("kind", ODD_ONES)
def test_an_import_with_an_odd_one_among_plain_files(volume, work, kind):
    odd, outcome = ODD_ONES[kind]
    files = plain_files("c") | plain_files("d", 200)
    members = [member(*file) for file in files.items()]
    members.insert(200, odd)
    done = import_members(volume, work, members, status=0 if outcome else 1)
    files |= outcome
    assert done["created"] == len(files)
    assert volume.status()["files"] == len(files) - (kind == "hard link")
    created = [line.split("\t")[1] for line in events(volume) if line.startswith("created")]
    assert sorted(set(created)) == sorted(["c/", "d/", *files])
    assert_holds(volume.mount("ro"), files)
    assert (volume.root / "d/7").stat().st_nlink == (2 if kind == "hard link" else 1)


@pytest.mark.parametrize("depth", [1, 15])
def test_the_feed_of_an_import_has_each_path_once_after_its_directory(volume, work, depth):
    """Long paths make a commit defer its feed."""
    deep = "/".join(["n" * 250] * depth)
    folders = [f"{deep}/empty{index}" for index in range(200 + 30 * depth)]
    files = plain_files(deep) | {f"{deep}/none": b"", "alone/file": b"1"}
    members = [member(name, type=tarfile.DIRTYPE) for name in folders]
    import_members(volume, work, members + [member(*file) for file in files.items()])
    folders += ["alone", *("/".join(["n" * 250] * (level + 1)) for level in range(depth))]
    found = events(volume)
    assert sorted(found[: len(folders)]) == sorted(f"created\t{name}/" for name in folders)
    assert sorted(found[len(folders) :]) == sorted(f"created\t{name}" for name in files)
    commits = json.loads(packfs("log", volume.store, "--json").stdout)["commits"]
    assert (commits[-1]["kind"] != "import") == (depth > 1), "a later commit works that feed out"
    assert sum(commit["bytes"] for commit in commits if commit["kind"] == "import") == sum(
        map(len, files.values())
    )

    packfs("expire", volume.store, "n" * 250, "--older-than", "0", "--by", "mtime")
    packfs("clean", volume.store, "--keep", "0")
    packfs("compact", volume.store, "--full")
    assert volume.status()["files"] == 1
    assert events(volume)[: len(found)] == found
