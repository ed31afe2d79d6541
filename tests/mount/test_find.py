"""find and du, against the programs of those names and ncdu."""

import json
import os
import shutil

import pytest

from commands import PACKFS, packfs, run
from foreign import make_odd_tree
from trees import noise, sample_files, write_files

pytestmark = pytest.mark.root


@pytest.fixture
def tree(work, volume):
    """A directory, which the store has too."""
    (work / "source").mkdir()
    write_files(top := make_odd_tree(work / "source"), sample_files(300))
    packfs("import", top, volume.store)
    return top


def found(*arguments):
    return sorted(packfs("find", *arguments, "-0").stdout.split("\0")[:-1])


def rows(*arguments):
    lines = packfs("du", *arguments, "--json").stdout.splitlines()
    return {row.pop("path"): row for row in map(json.loads, lines)}


SEARCHES = {
    "": "",
    "--name *a*.txt --name plain": "( -name *a*.txt -o -name plain )",
    "--name d?": "-name d?",
    "--glob tree/d[12]/* --type f": "-path ./tree/d[12]/*",
    "--exclude tree --exclude d/": "! -path ./tree* ! -path ./d ! -path ./d/*",
    "--type l,p --type Directory": "-type l,p,d",
    "--size +700 --size -2K": "-type f -size +700c -size -2048c",
    "--size 0": "-type f -empty",
    "--size +1MB": "-type f -size +1048576c",
    "--older 2021-01-01": "! -newermt 2021-01-01",
    "--newer 2d": "-mtime -2",
    "--user 3000000 --user 5": "( -uid 3000000 -o -uid 5 )",
    "--group root --type c": "-group root -type c",
}


def test_find_agrees_with_find_and_reads_no_container(tree, volume):
    shutil.rmtree(volume.store / "containers")
    for ours, theirs in SEARCHES.items():
        listed = run("find", ".", "-mindepth", "1", *theirs.split(), "-printf", r"%P\0", cwd=tree)
        assert found(volume.store, *ours.split()) == sorted(listed.stdout.split("\0")[:-1]) != []
    assert found(volume.store, "./d/e/") == ["d/e", "d/e/deep"]
    assert packfs("find", volume.store, "--name", "new*").stdout == "new\\x0aline\n"
    row = json.loads(packfs("find", volume.store, "large", "--json").stdout)
    assert (row["path"], row["type"], row["size"]) == ("large", "file", 5 << 20)
    assert rows(volume.store)["."]["files"] == len(found(volume.store, "--type=f,l,p,s,c")) - 2


def test_find_sees_the_log_of_a_mount_and_the_past(tree, volume):
    root = volume.mount()
    packfs("snapshot", "create", root, "then")
    before = found(root, "tree/d0")
    (root / before[1]).rename(root / "tree/d0/renamed")
    (root / before[2]).write_bytes(noise(99_999))
    assert found(root, "tree/d0") == sorted([before[0], *before[2:], "tree/d0/renamed"])
    assert found(root, "--size", "99999") == [before[2]]
    assert found(root, "tree/d0", "--as-of", "then") == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--type x", "f, d, l"),
        ("--size big", "big"),
        ("--newer soon", "soon"),
        ("--older 6M", "month"),
        ("--user no-such-one", "no user"),
        ("--name a/b", "--glob"),
        ("-0 --json", "only one"),
    ],
)
def test_a_wrong_search_names_its_cause(volume, words, cause):
    packfs("init", volume.store)
    assert cause in packfs("find", volume.store, *words.split(), status=2).stderr


def test_du_tells_what_is_stored_and_what_only_history_holds(volume):
    root = volume.mount()
    for seed, top in enumerate(["a/x", "a/y", "b"]):
        write_files(root / top, {str(i): noise(10_000, 100 * seed + i) for i in range(100)})
    os.link(root / "b/1", root / "b/again")
    volume.flush()
    shutil.rmtree(root / "a/y")
    volume.umount()

    measured = rows(volume.store, "--depth", "2")
    assert list(measured) == ["a/x", "a", "b", "."]
    for path, live, past in ("a/x", 1, 0), ("a", 1, 1), ("b", 1, 0), (".", 2, 1):
        expected = {"files": live * 100, "apparent_bytes": live * 10**6}
        expected["stored_bytes"] = pytest.approx(live * 10**6, 0.05)
        assert measured[path] == expected | {"history_bytes": pytest.approx(past * 10**6, 0.05)}
    assert rows(volume.store, "a", "--depth=0") == {"a": measured["a"]}
    assert packfs("du", volume.store).stdout.splitlines()[-1].split()[0] == "200"


def test_ncdu_reads_the_export(tree, volume):
    def sizes(node, above=""):
        top, *below = node if isinstance(node, list) else [node]
        yield (path := f"{above}/{top['name']}".lstrip("/")), top.get("asize", 0)
        for each in below:
            yield from sizes(each, path)

    export = packfs("du", volume.store, "--ncdu").stdout
    again = dict(sizes(json.loads(run("ncdu", "-0", "-f-", "-o-", input=export).stdout)[3]))
    assert sorted(again) == ["", *found(volume.store)]
    assert again["large"] == 5 << 20


def test_a_search_does_without_a_thread_to_look_ahead(work, volume):
    write_files(work / "source", files := sample_files(1000))
    packfs("import", work / "source", volume.store)
    shutil.copy(PACKFS, program := work / "packfs")
    run("chmod", "-R", "a+rwX", work)
    user_without_processes = 3_000_001
    words = "prlimit", "--nproc=2", program, "find", volume.store, "--type=f"
    assert sorted(run(*words, user=user_without_processes).stdout.split()) == sorted(files)
