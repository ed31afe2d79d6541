"""ls and cat, which need neither FUSE nor the right to write."""

import json
import os

import pytest

from commands import PACKFS, packfs, run
from trees import noise, write_files

FILES = {"b/two": b"22", "b/c/three": b"333", "a": b"1", "odd\n\udcff": b""}


@pytest.fixture
def mounted(volume):
    write_files(volume.mount(), FILES)
    (volume.root / "b/up").symlink_to("../a")
    return volume


def ls(*arguments):
    return packfs("ls", *arguments).stdout.splitlines()


def test_ls_sorts_and_escapes_names(mounted):
    assert ls(mounted.store) == ["a", "b", "odd\\x0a\\xff"]
    assert ls(mounted.store, "/b/") == ls(mounted.root, mounted.root / "b") == ["c", "two", "up"]
    assert ls(mounted.store, "b", "-R") == ["b/c", "b/c/three", "b/two", "b/up"]
    assert ls(mounted.store, "b/two") == ["b/two"]
    assert packfs("ls", mounted.store, "--null").stdout == "a\0b\0odd\n\udcff\0"
    assert "no 'b/none'" in packfs("ls", mounted.store, "b/none", status=1).stderr


def test_ls_gives_details(mounted):
    (mounted.root / "b/two").chmod(0o4750)
    os.utime(mounted.root / "b/two", (0, 86400))
    done = packfs("ls", "-lR", mounted.store, env=os.environ | {"TZ": "UTC"})
    two, up = (line.split() for line in done.stdout.splitlines()[4:6])
    assert two[:5] == ["-rwsr-x---", "1", str(os.geteuid()), str(os.getegid()), "2"]
    assert two[5].startswith("1970-01-02") and up[-3:] == ["b/up", "->", "../a"]
    entries = [json.loads(line) for line in ls(mounted.store, "-R", "--json")]
    assert entries[4].items() >= {"path": "b/two", "type": "file", "mode": "4750"}.items()
    assert bytes.fromhex(entries[-1]["path_hex"]) == b"odd\n\xff"


def test_ls_goes_through_a_long_directory_now_and_in_the_past(volume):
    names = [str(number) for number in range(2048)]
    write_files(volume.mount(), dict.fromkeys(names, b""))
    packfs("snapshot", "create", volume.root, "full")
    for name in names[::2]:
        (volume.root / name).unlink()
    assert ls(volume.store) == sorted(names[1::2])
    volume.flush()
    assert ls(volume.store, "--as-of", "full") == sorted(names)


def test_cat_reads_beside_a_writer_and_in_the_past(mounted, work):
    packfs("snapshot", "create", mounted.root, "before")
    (mounted.root / "a").write_bytes(noise(9 << 20))
    os.truncate(mounted.root / "a", 10 << 20)
    run("sh", "-c", '"$0" cat "$1" "$1/a" | cmp - "$1/a"', PACKFS, mounted.root)
    assert packfs("cat", mounted.store, "a", "--as-of", "before").stdout == "1"


def test_cat_follows_links_only_within_the_store(mounted):
    for name, target in {"out": "../x", "absolute": "/a", "loop": "loop", "dir": "b/c"}.items():
        (mounted.root / name).symlink_to(target)
    os.mkfifo(mounted.root / "fifo")
    assert packfs("cat", mounted.store, "b/up").stdout == "1"
    assert packfs("cat", mounted.store, "dir/three").stdout == "333"
    assert ls(mounted.store, "dir") == ["three"]
    causes = {"out": "outside", "absolute": "outside", "loop": "loop of", "b": "a directory"}
    for name, cause in (causes | {"fifo": "special", "a/b": "not a directory"}).items():
        assert cause in packfs("cat", mounted.store, name, status=1).stderr


@pytest.mark.root
def test_a_store_on_read_only_media_with_an_unsealed_log(mounted, work):
    mounted.flush()
    write_files(mounted.root, {"late": b"in the log"})
    mounted.kill()
    mounted.detach()
    media = work / "media"
    media.mkdir()
    run("mount", "--bind", "-o", "ro", mounted.store, media)
    assert "late" in ls(media)
    assert [packfs("cat", media, name).stdout for name in ("a", "late")] == ["1", "in the log"]
    packfs("export", media, work / "out")
    assert (work / "out/b/c/three").read_bytes() == b"333"
