"""import --delete and --dry-run."""

import json
import os
import re
import shutil

import pytest

from commands import NOBODY, PACKFS, packfs, run
from foreign import assert_same_tree, make_odd_tree, member, sequence_file, tar_of
from trees import assert_holds, paths_in, read_files, sample_files, write_files


def foreseen(*arguments):
    lines = packfs("import", *arguments, "--dry-run", "--json").stdout.splitlines()
    return {row["path"]: row["change"] for row in map(json.loads, lines) if not row["directory"]}


@pytest.mark.root
@pytest.mark.parametrize("mounted", [False, True])
def test_one_commit_does_what_the_dry_run_says(work, volume, mounted):
    (source := work / "source").mkdir()
    write_files(make_odd_tree(source), files := sample_files(150) | {"turns/x": b"x"})
    assert len(foreseen(source, volume.store)) == len(paths_in(source))
    assert not volume.store.exists()
    packfs("import", source, volume.store)
    if mounted:
        assert_same_tree(source, volume.mount())

    for directory in "tree/d1", "turns":
        shutil.rmtree(source / directory)
    for file in "d/again", "link":
        (source / file).unlink()
    write_files(source, {"turns": b"a file now", "link/y": b"in a directory now", "empty": b"full"})
    (source / "fifo").chmod(0o600)
    gone = [path for path in files if path.startswith(("tree/d1/", "turns/"))]
    expected = dict.fromkeys([*gone, "d/again"], "deleted") | {"fifo": "updated"}
    expected |= {"turns": "replaced", "link/y": "created", "empty": "replaced"}

    before = volume.status()["last_commit"]["number"]
    assert foreseen(source, volume.store, "--delete") == expected
    assert volume.status()["last_commit"]["number"] == before
    done = json.loads(packfs("import", source, volume.store, "--delete", "--json").stdout)
    assert (done["deleted"], done["deleted_directories"]) == (len(gone) + 1, 1)
    feed = packfs("changes", volume.store, "--since", before, "--json").stdout.splitlines()
    assert {json.loads(line)["commit"] for line in feed} == {before + 1}
    assert_same_tree(source, volume.root if mounted else volume.mount())
    assert packfs("import", source, volume.store, "--delete", "--dry-run").stdout == ""
    volume.check()


@pytest.mark.root
def test_nothing_goes_that_is_unreadable_excluded_or_outside(work, volume):
    (home := work / "home").mkdir()
    shutil.copy(PACKFS, program := home / "packfs")
    kept = {"locked/a": b"a", "cache/b": b"b", "old/c.tmp": b"c", "d": b"d"}
    write_files(source := home / "source", kept | {"old/e": b"e", "f": b"f"})
    run("chown", "-R", NOBODY, home)

    def mirror(into, *words, status=0):
        words = "import", source, home / "store", "--delete", "--into", into, *words
        return run(program, *words, user=NOBODY, status=status)

    mirror("other")
    mirror("here")
    everything = read_files(source)
    run("rm", "-r", "locked/a", "cache", "old", "f", cwd=source)
    (source / "locked").chmod(0)
    assert "locked" in mirror("here", "--exclude=cache", "--exclude=*.tmp", status=1).stderr
    packfs("export", home / "store", work / "out")
    assert_holds(work / "out/here", kept)
    assert_holds(work / "out/other", everything)


def test_an_empty_or_cut_source_deletes_nothing_unless_forced(work, volume):
    write_files(work / "source", files := sample_files(100))
    packfs("import", work / "source", root := volume.mount())
    (work / "empty/but-a-folder").mkdir(parents=True)
    for words in [], ["--dry-run"]:
        assert (
            "--force" in packfs("import", work / "empty", root, "--delete", *words, status=1).stderr
        )
    run("tar", "-cf", work / "cut.tar", "-C", work / "source", ".")
    os.truncate(work / "cut.tar", 20_100)
    packfs("import", work / "cut.tar", root, "--delete", status=1)
    packfs("import", work / "source", root, "--delete", "--remove-source", status=2)
    assert_holds(root, files)
    packfs("import", work / "empty", root, "--delete", "--force")
    assert os.listdir(root) == ["but-a-folder"]


def test_an_archive_that_is_read_in_part_changes_nothing(work, volume):
    files = {"a": b"a", "b": b"b", "k/c": b"c"}
    write_files(root := volume.mount(), files)
    (work / "odd.tar").write_bytes(tar_of(member("./a"), member("./b", uid=1 << 40)))
    assert "in full" in packfs("import", work / "odd.tar", root, "--delete", status=1).stderr
    write_files(work / "parts", {"part-0": sequence_file({"a": b"a"}), "part-1": b""})
    assert "part-1" in packfs("import", work / "parts", root, "--delete", status=1).stderr
    write_files(work / "source", dict.fromkeys("abk", b"skipped"))
    packfs("import", work / "source", root, "--delete", "--existing", "skip")
    assert_holds(root, files)


@pytest.mark.parametrize("words", [[], ["--delete"]])
def test_an_unchanged_file_is_not_opened(work, volume, words):
    def opened():
        strace = "strace", "-f", "-o", work / "calls", "-e", "trace=open,openat,openat2"
        run(*strace, PACKFS, "import", work / "source", volume.store, *words)
        return re.findall(r"[0-9a-f]{12}\.txt", (work / "calls").read_text())

    write_files(work / "source", sample_files(200))
    assert len(opened()) >= 200
    assert opened() == []


def test_nothing_goes_that_the_stores_own_mount_covers(volume):
    files = {"beside": b"1", f"{volume.root.name}/covered": b"2"}
    write_files(source := volume.root.parent, files)
    packfs("import", source, volume.store)
    (volume.root / "covered").unlink()
    root = volume.mount()
    for words in [], ["--one-file-system"]:
        assert foreseen(source, root, "--delete", *words) == {}
        packfs("import", source, root, "--delete", *words)
        assert_holds(root, files)
