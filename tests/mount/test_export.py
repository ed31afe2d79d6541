"""Exports in each format, and what they do about damage, refusals and things in the way."""

import csv
import io
import json
import os
import resource
import shutil
import signal
import subprocess
import tarfile
import time
import urllib.parse
from pathlib import Path

import pytest

from commands import NOBODY, PACKFS, background, packfs, run
from foreign import assert_same_tree, make_odd_tree
from trees import assert_holds, noise, read_files, sample_files, write_files

FILES = sample_files(120)


@pytest.fixture
def store_of(work):
    def make(files):
        if isinstance(files, dict):
            write_files(work / "tree", files)
        packfs("import", work / "tree", work / "store")
        return work / "store"

    return make


def export(*arguments, status=0):
    return json.loads(packfs("export", *arguments, "--json", status=status).stdout)


def not_kept(report):
    return {loss["what"].split(" (")[0].split(":")[0] for loss in report["not_kept"]}


def imported_again(work, source):
    packfs("import", source, work / "second")
    packfs("export", work / "second", work / "again")
    return work / "again"


@pytest.mark.root
@pytest.mark.parametrize("exists", [False, True])
def test_a_directory_keeps_everything(store_of, work, exists):
    store = store_of(make_odd_tree(work / "tree"))
    run("setfacl", "-d", "-m", "u:999:rwx", work)
    if exists:
        (work / "out").mkdir()
    assert export(store, work / "out")["not_kept"] == []
    assert_same_tree(work / "tree", work / "out")


@pytest.mark.root
def test_another_user_is_told_what_needs_root(store_of, work):
    store = store_of(make_odd_tree(work / "tree"))
    (work / "home").mkdir()
    run("chown", "-R", NOBODY, store, work / "home")
    program = shutil.copy(PACKFS, work)
    done = run(program, "export", store, work / "home/out", "--json", user=NOBODY, group=NOBODY)
    assert not_kept(json.loads(done.stdout)) == {"owners", "special files", "xattrs"}
    assert (work / "home/out/empty").stat().st_mode & 0o7777 == 0o751
    assert (work / "home/out/d/e/deep").read_bytes() == (work / "tree/d/e/deep").read_bytes()


@pytest.mark.root
def test_gnu_tar_extracts_everything(store_of, work):
    store = store_of(make_odd_tree(work / "tree"))
    assert not_kept(export(store, work / "a.tar")) == {"sockets"}
    times = (work / "tree").stat()
    (work / "tree/socket").unlink()
    os.utime(work / "tree", ns=(times.st_atime_ns, times.st_mtime_ns))
    (work / "out").mkdir()
    run(
        "tar", "--acls", "--xattrs", "--xattrs-include=*", "-xf", work / "a.tar", "-C", work / "out"
    )
    assert_same_tree(work / "tree", work / "out")


@pytest.mark.parametrize(
    ("name", "program"),
    [("a.tgz", "gzip"), ("a.tar.bz2", "bzip2"), ("a.tar.xz", "xz"), ("A.TAR.ZST", "zstd")],
)
def test_a_tar_is_compressed_as_its_name_says(store_of, work, name, program):
    store = store_of(FILES)
    export(store, work / name)
    plain = subprocess.check_output([program, "-dc"], input=(work / name).read_bytes())
    assert plain == subprocess.check_output([PACKFS, "export", store, "-"], timeout=60)
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        assert {m.name: archive.extractfile(m).read() for m in archive if m.isfile()} == FILES


def test_a_subtree_a_file_and_a_past_state_of_a_mounted_store(volume, work):
    root = volume.mount()
    write_files(root, {"a/b/one": b"old", "other": b"2"})
    packfs("snapshot", "create", root, "before")
    write_files(root, {"a/b/one": b"new, and not sealed"})
    export(root, work / "now", "--path", root / "a")
    export(volume.store, work / "then", "--path", "a/b/one", "--as-of", "before")
    assert read_files(work / "now") == {"b/one": b"new, and not sealed"}
    assert read_files(work / "then") == {"one": b"old"}


def test_a_tree_deeper_than_paths_and_descriptors_allow(volume, work):
    folder = os.open(volume.mount(), os.O_RDONLY)
    for _ in range(100):
        os.mkdir("n" * 50, dir_fd=folder)
        parent, folder = folder, os.open("n" * 50, os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.close(folder)
    run("prlimit", "--nofile=40", PACKFS, "export", volume.store, work / "out")
    assert run("find", work / "out", "-mindepth", 100, "-printf", "%d").stdout == "100"


@pytest.mark.parametrize("name", ["out", "out.tar", "out.har", "out.seq"])
def test_nothing_is_overwritten_or_written_through_a_link(store_of, work, name):
    store = store_of(FILES)
    (work / "empty").mkdir()
    for target in "empty", "missing":
        (work / name).symlink_to(target)
        for spelling in work / name, f"{work / name}/":
            assert "overwrites nothing" in packfs("export", store, spelling, status=1).stderr
        (work / name).unlink()
    write_files(work / name, {"mine": b"1"})
    packfs("export", store, work / name, status=1)
    assert read_files(work / name) == {"mine": b"1"}
    assert not any((work / "empty").iterdir()) and not (work / "missing").exists()


@pytest.mark.parametrize("name", ["out", "out.tar", "out.har", "out.seq", "there"])
@pytest.mark.parametrize("killed", [False, True])
def test_half_an_export_does_not_pass_for_a_whole_one(store_of, work, name, killed):
    store = store_of(FILES | {"zz": noise(1 << 20)})
    (work / "to/there").mkdir(parents=True)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))

    status = -signal.SIGXFSZ if killed else 1
    packfs("export", store, work / "to" / name, status=status, preexec_fn=limit_files)
    left = [path.name for path in (work / "to").iterdir() if path.name != "there"]
    if name == "there":
        assert (work / "to/there/PACKFS-EXPORT-IS-INCOMPLETE").exists()
    else:
        assert [each.split(".partial-")[0] for each in left] == [name] * killed
        assert name not in left


def test_tar_refuses_an_interrupted_stream(store_of, work):
    store = store_of({f"f{number}": b"" for number in range(3000)})
    with background(PACKFS, "export", store, "-", stdout=subprocess.PIPE) as process:
        data = b""
        # It starts to listen for Ctrl-C with its first report of progress.
        while not catches_interrupt(process.pid):
            data += os.read(process.stdout.fileno(), 4096)
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
        data += process.stdout.read()
        assert process.wait(60) == 1
    (work / "cut.tar").write_bytes(data)
    run("tar", "-tf", work / "cut.tar", status=2)


def catches_interrupt(pid):
    caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


@pytest.mark.parametrize("name", ["out", "out.tar", "out.har", "out.seq"])
def test_a_damaged_file_is_reported_and_the_rest_goes_on(store_of, work, name):
    files = {f"f{number}": noise(300_000, number) for number in range(9)}
    packfs("init", work / "store", "-o", "parity=0")
    store = store_of(files)
    container = max(store.glob("containers/*"), key=os.path.getsize)
    data = bytearray(container.read_bytes())
    data[len(data) // 2] ^= 1
    container.write_bytes(data)
    lost = {each["path"] for each in export(store, work / name, status=1)["left_out"]}
    assert 0 < len(lost) < 5
    assert not (work / name / "_SUCCESS").exists()
    assert_holds(imported_again(work, work / name), {n: files[n] for n in files.keys() - lost})
    assert "packfs check" in packfs("cat", store, min(lost), status=1).stderr


@pytest.mark.root
@pytest.mark.parametrize("name", ["a.har", "a.seq"])
def test_flat_formats_say_what_they_cannot_hold(store_of, work, name):
    write_files(make_odd_tree(work / "tree"), {"at 12:30/file": b"1"})
    report = export(store_of(work / "tree"), work / name, status=int(name == "a.har"))
    lost = {"symbolic links", "special files", "holes", "hard links", "xattrs and ACLs"}
    assert not_kept(report) >= lost
    refused = {each["path"] for each in report["left_out"]}
    assert refused == ({"at 12:30", "stray\ufffd", "d/stray\ufffd"} if name == "a.har" else set())
    again = imported_again(work, work / name)
    for path in "d/again", "sparse", "large", "new\nline", "e\u0301 é 😀", "n" * 255:
        assert (again / path).read_bytes() == (work / "tree" / path).read_bytes()
    if name == "a.har":
        found = (again / "empty").stat()
        assert (found.st_mode, found.st_uid, found.st_mtime) == (0o106751, 3_000_000, -86400)


def test_a_har_index_is_ordered_by_java_hashes(store_of, work):
    known = {"/": 47, "/dir1/2.txt": 1210114968, "/数据/文件.txt": 1027057203, "/😀": 1818066}

    def java_hash(path):
        units, value = path.encode("utf-16-le"), 0
        for unit in memoryview(units).cast("H"):
            value = (31 * value + unit) % 2**31
        return value

    assert {path: java_hash(path) for path in known} == known
    names = [*(path[1:] for path in known if path != "/"), *(f"d/😀é{n}" for n in range(2100))]
    export(store_of(dict.fromkeys(names, b"")), work / "a.har")
    index = (work / "a.har/_index").read_text()
    version, *ranges = (work / "a.har/_masterindex").read_text().splitlines()
    assert version == "3 " and len(ranges) == 3
    before = (0, 0)
    for low, high, begin, end in (map(int, line.split()) for line in ranges):
        lines = index[begin:end].splitlines()
        hashes = [java_hash(urllib.parse.unquote_plus(line.split()[0])) for line in lines]
        assert hashes == sorted(hashes) and low <= hashes[0] and high == hashes[-1]
        assert (low, begin) == before
        before = (high, end)
    assert before[1] == len(index)


def test_parts_are_block_sized_or_as_many_as_asked(store_of, work):
    files = {f"f{number}": noise(100_000, number) for number in range(35)}
    store = store_of(files)
    packfs("config", store, "block-size", "1M")
    export(store, work / "blocks.seq")
    export(store, work / "seven", "--format", "seq", "--parts", 7)
    for name, counts in {"blocks.seq": [10, 10, 10, 5], "seven": [5] * 7}.items():
        parts = sorted((work / name).glob("part-*"))
        assert [part.stat().st_size // 100_000 for part in parts] == counts
        assert (work / name / "_SUCCESS").exists()
    assert_holds(imported_again(work, work / "seven"), files)


def test_csv_files_merge_under_one_header_a_part(store_of, work):
    lf = 'id,note\n1,"two\r\nlines, ""quoted"""\n2,5" é\n'
    plain = lf.replace("\r\n", "<>")
    forms = [
        lf.encode(),
        lf.encode()[:-1],
        lf.encode("utf-8-sig"),
        lf.encode("utf-16"),
        lf.encode("utf-32"),
        b"\xfe\xff" + lf.encode("utf-16-be"),
        f"sep=,\n{lf}\n\n".encode(),
        lf.replace("id,note", '\n"id","note"').encode(),
        *(plain.replace("\n", end).replace("<>", "\r\n").encode() for end in ["\r\n", "\r"]),
    ]
    files = {f"{number}/rows.csv": data for number, data in enumerate(forms)}
    extras = {"_SUCCESS": b"", ".a.crc": b"\0", "empty.csv": b"", "only-header.CSV": b"id,note"}
    export(store_of(files | extras), work / "out", "--format", "text", "--parts", 3)
    parts = read_files(work / "out")
    assert sorted(parts) == [f"part-0000{number}.csv" for number in range(3)]
    rows = []
    for data in parts.values():
        header, *rest = csv.reader(io.StringIO(data.decode(), newline=""))
        assert header == ["id", "note"]
        rows += rest
    assert rows == [["1", 'two\r\nlines, "quoted"'], ["2", '5" é']] * len(forms)


def test_merged_text_keeps_partitions_and_passes_over_unfinished_files(store_of, work):
    names = ["e/day=1/a.json", "e/day=1/b.json", "e/day=1/c.json.tmp", "e/day=2/h=3/x/d.json"]
    export(store_of(dict.fromkeys(names, b"{}")), work / "out.jsonl")
    parts = read_files(work / "out.jsonl")
    found = sorted((os.path.dirname(name), data) for name, data in parts.items())
    assert found == [("day=1", b"{}\n{}\n"), ("day=2/h=3", b"{}\n")]


def test_the_recipe_without_packfs_follows_no_old_link(store_of, work):
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    recipe = page.split("## Without packfs")[1].split("```sh")[1].split("```")[0]
    for name in "tree", "elsewhere":
        (work / name).mkdir()
    (work / "tree/data").symlink_to(work / "elsewhere")
    store_of(None)
    (work / "tree/data").unlink()
    store_of({"data/a": b"1"})
    run("bash", "-ec", recipe, cwd=work)
    assert read_files(work / "out") == {"data/a": b"1"} and not os.listdir(work / "elsewhere")


def test_json_lines_merge(store_of, work):
    files = {
        "a.jsonl": b'\xef\xbb\xbf{"n":1}\r\n\r\n{"n":2,"s":"}\\""}',
        "part-00000": b'{"n":3}',
        "pretty.json": b'{\n  "n": 4\n}\n',
    }
    export(store_of(files), work / "out.jsonl")
    lines = (work / "out.jsonl/part-00000.jsonl").read_bytes().decode().split("\n")
    assert sorted(json.loads(line)["n"] for line in lines[:-1]) == [1, 2, 3, 4]


@pytest.mark.parametrize("exists", [False, True])
def test_differing_headers_are_an_error_that_names_the_files(store_of, work, exists):
    files = {"a.csv": b"x,y\n1,2\n", "b.csv": b"y,x\n2,1\n", "c.csv": b"x;y\n", "d.json": b"{}"}
    (work / "to/out" if exists else work / "to").mkdir(parents=True)
    said = packfs("export", store_of(files), work / "to/out", "--format", "text", status=1).stderr
    assert all(name in said for name in files) and "y,x" in said
    assert [path.name for path in (work / "to").rglob("*")] == ["out"] * exists


def test_text_that_would_harm_other_rows_is_left_out(store_of, work):
    bad = {
        "open.csv": (b'x,y\n1,2\n3,"4\n', "line 3"),
        "title.csv": (b"Report\n\nx;y\n1;2\n", "line 3 has 2 fields"),
        "padded.csv": (b"Report,,\nx,y,z\n", "title"),
        "wide.csv": ("x,y\n".encode("utf-16-le"), "NUL"),
        "cut.jsonl": (b'{"a":1}\n{"a":', "line 2"),
        "remark.jsonl": (b'{"a":1}\n// done\n', "line 2"),
        "array.json": (b'[\n {"a":1}\n]', "JSON array"),
        "README.md": (b"# Notes", ".csv"),
    }
    files = {name: data for name, (data, _) in bad.items()} | {"good.csv": b"x,y\n5,6\n"}
    report = export(store_of(files), work / "out.csv", status=1)
    causes = {each["path"]: each["cause"] for each in report["left_out"]}
    assert all(word in causes[name] for name, (_, word) in bad.items()), causes
    assert read_files(work / "out.csv") == {"part-00000.csv": b"x,y\n5,6\n"}


@pytest.mark.parametrize(
    "words",
    [
        "out.zip",
        "out --format rar",
        "out --format har",
        "out --parts 2",
        "out.seq --parts 0",
        "- --format dir",
        "- --json",
        "store/out",
        "out --path ../x",
    ],
)
def test_wrong_usage_writes_nothing(store_of, work, words):
    packfs("export", store_of({"a": b"1"}), *words.split(), status=2, cwd=work)
    assert sorted(os.listdir(work)) == ["store", "tree"]


def test_an_export_takes_what_find_finds_or_a_list_names(volume, work):
    files = {"a/1.jpg": b"1", "a/2.txt": b"2", "a/b/3.jpg": bytes(2000), "c/4.txt": b"4"}
    write_files(root := volume.mount(), files)
    (root / "a/b").chmod(0o750)
    packfs("export", root, work / "large", "--name", "*.jpg", "--size", "+1K")
    assert_holds(work / "large", {"a/b/3.jpg": files["a/b/3.jpg"]})
    assert os.listdir(work / "large") == ["a"]
    assert (work / "large/a/b").stat().st_mode & 0o777 == 0o750

    piped = packfs("find", root, "--name", "*.txt", "-0").stdout
    for number, listed in enumerate(
        [piped, f"{root}/a/2.txt\n{root}/c", "\ufeff./a/2.txt\r\nc/\r\n"]
    ):
        packfs("export", root, work / str(number), "--paths-from", "-", input=listed)
        assert_holds(work / str(number), {"a/2.txt": b"2", "c/4.txt": b"4"})
    refused = packfs("export", root, work / "none", "--paths-from", "-", input="a/9\n", status=1)
    assert "a/9" in refused.stderr and not (work / "none").exists()
