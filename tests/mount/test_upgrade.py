"""From the stores that the first release wrote to the newest format."""

import errno
import json
import os

import pytest

from commands import fails_with, packfs
from foreign import assert_same_tree
from trees import assert_holds, sample_files, write_files

pytestmark = pytest.mark.root


def report(*arguments):
    return json.loads(packfs(*arguments, "--json").stdout)


def identities(top):
    """The inode number and the ctime of each path, in listing order."""
    paths = [f"{at}/{name}" for at, folders, names in os.walk(top) for name in folders + names]
    found = {os.path.relpath(path, top): os.lstat(path) for path in paths}
    return [(path, status.st_ino, status.st_ctime_ns) for path, status in found.items()]


def test_only_format_2_has_temporary_files(released, volume):
    with fails_with(errno.EOPNOTSUPP):
        os.open(volume.mount(), os.O_TMPFILE | os.O_RDWR)
    packfs("upgrade", volume.root)
    os.close(os.open(volume.root, os.O_TMPFILE | os.O_RDWR))


def test_it_says_what_it_does_and_is_harmless_when_repeated(released, volume):
    settings = volume.store / "packfs.conf"
    before = settings.read_text()
    assert (
        "would go from format 1 to format 2" in packfs("upgrade", volume.store, "--dry-run").stdout
    )
    assert report("upgrade", volume.store, "--dry-run") == {
        "format_before": 1,
        "format": 2,
        "upgraded": False,
    }
    assert settings.read_text() == before
    assert "1, until 'packfs upgrade'" in packfs("status", volume.store).stdout

    said = packfs("upgrade", volume.store).stdout
    assert "will refuse" in said and f"'packfs compact {volume.store} --full'" in said
    commits = packfs("log", volume.store).stdout
    assert "format 2 already" in packfs("upgrade", volume.store).stdout
    assert report("upgrade", volume.store) == {"format_before": 2, "format": 2, "upgraded": False}
    assert packfs("log", volume.store).stdout == commits
    assert settings.read_text() == before.replace("format = 1", "format = 2")
    assert volume.status()["format"] == 2


@pytest.mark.parametrize("where", ["mounted", "unmounted"])
def test_it_keeps_snapshots_history_the_feed_and_inode_numbers(released, volume, work, where):
    keep_all_through_an_upgrade(volume, "", where == "mounted", work)
    assert volume.leaf_objects()


@pytest.mark.parametrize("where", ["mounted", "unmounted"])
def test_the_same_on_s3(released_on_s3, make_volume, host, minio, place, work, where):
    volume = make_volume(released_on_s3)
    files = keep_all_through_an_upgrade(volume, f"state={work}/state", where == "mounted", work)
    volume.umount()
    assert any(name.startswith("leaves/") for name in minio.objects(place))
    other = host("other", released_on_s3)
    assert other.status()["format"] == 2
    assert_holds(other.root / "more", files)


def keep_all_through_an_upgrade(volume, options, mounted, work):
    """Returns the files that it leaves in `more`."""
    store, root = volume.store, volume.mount(options)
    packfs("config", root, "keep", "36500d")
    write_files(root / "more", old_files := sample_files(150))
    volume.flush()
    past = volume.status()["last_commit"]["number"]
    feed = "changes", store, "--cursor", work / "cursor"
    packfs(*feed, "--all")
    gone, changed, *_ = files = dict(old_files)
    (root / "more" / gone).unlink()
    del files[gone]
    files[changed] = b"changed"
    write_files(root / "more", {changed: files[changed]})
    volume.flush()

    def observe():
        events = packfs("changes", store, "--since", past - 1).stdout
        trees = identities(root), identities(root / ".packfs/snapshots/then")
        return trees, events, packfs(*feed, "--peek").stdout

    before, places = observe(), packfs("locate", store).stdout
    assert before[2] == f"deleted\tmore/{gone}\nmodified\tmore/{changed}\n"
    if not mounted:
        volume.umount()
    assert report("upgrade", store)["upgraded"]
    assert packfs("locate", store).stdout == places
    packfs("compact", store, "--full")
    volume.remount(options) if mounted else volume.mount(options)

    assert observe() == before
    assert_holds(root / "more", files)
    assert_same_tree(work / "then", root / ".packfs/snapshots/then")
    packfs("export", store, work / "past", "--as-of", past)
    assert_holds(work / "past/more", old_files)
    volume.check()
    return files


def test_locate_gives_the_same_places_once_rows_are_leaves(released, volume):
    def places():
        return packfs("locate", volume.store).stdout.splitlines()[1:]  # after the commit's number

    write_files(volume.mount() / "more", sample_files(150))
    packfs("compact", volume.root)
    before = places()
    packfs("upgrade", volume.root)
    packfs("compact", volume.root)
    assert volume.leaf_objects()
    assert places() == before and len(before) > 150


def test_it_returns_only_once_the_remote_store_has_it(
    released_on_s3, minio, make_proxy, reach, host, place
):
    def remote_settings():
        (name,) = [name for name in minio.objects(place) if name.startswith("settings/")]
        return minio.request("GET", f"{place}/{name}").decode()

    proxy = make_proxy(minio)
    writer = host("writer", reach(proxy))
    writer.flush()
    proxy.choose = lambda method, target: "busy" if "/settings/" in target else None
    assert "run it again" in packfs("upgrade", writer.root, status=1).stderr
    assert "format = 1" in remote_settings()
    proxy.choose = lambda method, target: None
    packfs("upgrade", writer.root)
    assert "format = 2" in remote_settings()
