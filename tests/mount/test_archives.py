"""Importing tars, zips, HARs and SequenceFiles: sound, odd and hostile."""

import gzip
import io
import os
import shutil
import stat
import subprocess
import tarfile
import zipfile
import zlib

import pytest

from commands import background, packfs, run
from foreign import (
    FIXTURES,
    SYNC,
    assert_same_tree,
    digests,
    i32,
    make_odd_tree,
    member,
    parse_listing,
    sequence_file,
    sequence_header,
    sequence_record,
    tar_of,
    text,
    vint,
)
from trees import noise, read_files, sample_files, write_files

FILES = sample_files(20)
TAR = tar_of(*(member(name, data) for name, data in FILES.items()))


@pytest.fixture
def load(work):
    """Imports a path or bytes into a new store. Gives its export, and what the import said."""

    def load(source, *options, status=0, piped=False):
        for name in "store", "out":
            shutil.rmtree(work / name, ignore_errors=True)
        if isinstance(source, bytes):
            (work / "archive").write_bytes(source)
            source = work / "archive"
        if piped:
            with background("cat", source, stdout=subprocess.PIPE) as cat:
                done = packfs("import", "-", work / "store", status=status, stdin=cat.stdout)
        else:
            done = packfs("import", source, work / "store", *options, status=status)
        if (work / "store").exists():
            packfs("export", work / "store", work / "out")
        (work / "out").mkdir(exist_ok=True)
        return work / "out", done.stdout + done.stderr

    return load


def zip_of(files, system=3, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)
            info.create_system = system
            archive.writestr(info, data, method)
    return buffer.getvalue()


def through(*command):
    return lambda data: subprocess.check_output(command, input=data, timeout=60)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


def har_with(work, *lines, part=b"0123456789"):
    index = "".join(f"{line} \n" for line in ["%2F dir none 0 0", *lines]).encode()
    master = f"2 \n0 0 0 {len(index)} \n".encode()
    write_files(work / "a.har", {"_index": index, "_masterindex": master, "part-0": part})
    return work / "a.har"


@pytest.mark.parametrize(
    "name", sorted(path.name for path in [*FIXTURES.glob("*.seq"), *FIXTURES.glob("*.har")])
)
def test_a_fixture_imports_to_its_listing(load, name):
    listing = FIXTURES / f"{name.split('.')[0].split('-')[0]}.expected.tsv"
    out, _ = load(FIXTURES / name)
    assert digests(read_files(out)) == parse_listing(listing.read_text())


@pytest.mark.parametrize("block", [False, True])
def test_zstandard_and_a_value_of_many_pieces_come_through_a_pipe(load, block):
    files = {"a": b"", "large": noise(9 << 20), "b": b"after"}
    out, _ = load(sequence_file(files, "ZStandard", through("zstd"), block), piped=True)
    assert digests(read_files(out)) == digests(files)


def test_a_folder_of_parts_with_urls_for_keys(load, work):
    first = {"hdfs://name-node:8020/data/a%20b": b"1", "file:/tmp/c": b"2", "./x//y:z": b"3"}
    parts = {"part-0": sequence_file(first), "part-1": sequence_file({"s3a://bucket/d": b"4"})}
    write_files(work / "job", parts | {"_SUCCESS": b"", ".part-0.crc": b"crc", "_logs/x": b""})
    expected = {"data/a%20b": b"1", "tmp/c": b"2", "x/y:z": b"3"}
    assert read_files(load(work / "job")[0]) == expected | {"d": b"4"}

    (work / "job/part-00").write_bytes(sequence_file({"cut": b"12345"})[:-2])
    out, said = load(work / "job", status=1)
    assert read_files(out) == expected | {"d": b"4"}
    assert "part-00" in said and "truncated" in said

    (work / "job/notes.txt").write_text("this makes it an ordinary folder")
    assert read_files(load(work / "job")[0]) == read_files(work / "job")


def test_records_without_keys_are_numbered_and_unknown_values_stay_raw(load):
    records = sequence_record(b"", b"first") + SYNC + sequence_record(b"", b"second")
    out, _ = load(sequence_header(key="NullWritable", value="MapWritable") + records)
    assert read_files(out) == {"0": b"first", "1": b"second"}


def test_a_har_of_version_3_gives_modes_and_times(load):
    found = (load(FIXTURES / "v3.har")[0] / "hello.txt").stat()
    assert (found.st_mode, found.st_mtime_ns) == (stat.S_IFREG | 0o644, 1700000000123000000)


@pytest.mark.root
def test_a_gnu_tar_keeps_everything(load, work):
    tree = make_odd_tree(work / "tree", sockets=False)
    options = ["--posix", "--sparse", "--acls", "--xattrs", "--xattrs-exclude=system.*"]
    run("tar", *options, "-cf", work / "a.tar", "-C", tree, ".")
    assert_same_tree(tree, load(work / "a.tar")[0])


@pytest.mark.root
@pytest.mark.parametrize("name", ["a.tar", "a.tar.zst"])
def test_our_own_tar_comes_back_whole(load, work, name):
    tree = make_odd_tree(work / "tree", sockets=False)
    os.setxattr(tree / "large", "user.é b", b"1")
    load(tree)
    packfs("export", work / "store", work / name)
    assert_same_tree(tree, load(work / name)[0])


def test_an_acl_for_an_unknown_user_is_reported_and_the_file_kept(load):
    acl = "user::rw-,user:nobody-at-all:r--,group::r--,mask::r--,other::---"
    out, said = load(tar_of(member("f", b"1", pax_headers={"SCHILY.acl.access": acl})), status=1)
    assert read_files(out) == {"f": b"1"}
    assert "nobody-at-all" in said


@pytest.mark.parametrize("program", ["cat", "gzip", "bzip2", "xz", "lzma", "zstd", "lz4"])
def test_compressed_tars_are_read_whole_or_reported(load, program):
    stored = through(program)(TAR)
    assert read_files(load(stored, piped=True)[0]) == FILES
    out, _ = load(stored[: len(stored) // 2], status=1)
    assert read_files(out).items() <= FILES.items()
    if program != "cat":
        load(stored[:-1], status=1)


def test_a_tar_cut_at_any_block_is_reported(load):
    whole = tar_of(member("a", b"1" * 600), member("é" * 100, b"2"))
    for blocks in range(1, len(whole.rstrip(b"\0")) // 512 + 2):
        out, _ = load(whole[: blocks * 512], status=1)
        assert read_files(out).items() <= {"a": b"1" * 600, "é" * 100: b"2"}.items()
    assert "mark that ends a tar" in load(whole[: 3 * 512], status=1)[1]


def test_the_checksum_of_gzip_counts(load):
    out, said = load(flipped(gzip.compress(TAR, compresslevel=0), 700), status=1)
    assert "gzip data is damaged" in said and "may be wrong" in said
    assert len(read_files(out).items() & FILES.items()) == len(FILES) - 1


def test_ordinary_oddities_of_tars(load):
    first = tar_of(
        member("./no/parent", b"old"),
        member("/absolute//name", b"2"),
        member("no/parent", b"new"),
        member("no/parent", type=tarfile.LNKTYPE, linkname="./no/parent"),
        member("SEQ", type=tarfile.LNKTYPE, linkname="/absolute/name"),
    )
    out, _ = load(gzip.compress(first) + gzip.compress(tar_of(member("joined", b"3"))))
    expected = {"no/parent": b"new", "absolute/name": b"2", "SEQ": b"2", "joined": b"3"}
    assert read_files(out) == expected


def test_nothing_leads_outside(load, work):
    write_files(work, {"outside/secret": b"kept"})
    archive = tar_of(
        member("../outside/new", b"bad"),
        member("way", type=tarfile.SYMTYPE, linkname=str(work / "outside")),
        member("way/secret", b"bad"),
        member("hard", type=tarfile.LNKTYPE, linkname="../outside/secret"),
        member("fine", b"1"),
    )
    out, said = load(archive, status=1)
    assert "../outside/new" in said and "hard" in said
    assert (out / "fine").read_bytes() == b"1" and not (out / "hard").exists()
    for hostile in zip_of({"..\\outside\\new": b"bad"}, system=0), sequence_file({"a/../..": b""}):
        out, said = load(hostile, status=1)
        assert "'..'" in said and not read_files(out)
    assert read_files(work / "outside") == {"secret": b"kept"}


@pytest.mark.parametrize("piped", [False, True])
def test_a_unix_zip_keeps_modes_links_and_names(load, work, piped):
    files = {"d/run": b"#!", "d/back\\slash": b"1", "é": b"2", "stray\udcff": b"3"}
    write_files(work / "tree", files)
    (work / "tree/d/run").chmod(0o751)
    (work / "tree/link").symlink_to("d/run")
    run("zip", "-qry", work / "a.zip", ".", cwd=work / "tree")
    out, _ = load(work / "a.zip", piped=piped)
    assert read_files(out) == files | {"link": b"#!"}
    assert os.readlink(out / "link") == "d/run"
    assert stat.S_IMODE((out / "d/run").stat().st_mode) == 0o751


@pytest.mark.parametrize("system", [0, 10])
def test_a_zip_from_windows(load, system):
    files = {"a\\b.txt": b"1", "a\\报告.txt": b"2", "caf#\\": b"", "caf#\\menu": b"3", "e\\": b""}
    archive = zip_of(files, system).replace(b"caf#", "café".encode("cp437"))
    out, _ = load(archive, "--names-from", "CP437")
    assert read_files(out) == {"a/b.txt": b"1", "a/报告.txt": b"2", "café/menu": b"3"}
    assert (out / "e").stat().st_mode & stat.S_IXUSR and (out / "e").is_dir()


def test_damage_to_a_zip(load):
    whole = zip_of({"a": b"first" * 9, "b": b"second"}, method=zipfile.ZIP_STORED)
    out, said = load(flipped(whole, whole.index(b"first")), status=1)
    assert read_files(out) == {"b": b"second"} and "CRC" in said
    assert "truncated" in load(whole[:-30], status=1)[1]
    assert not read_files(load(zip_of({}))[0])

    far = whole.rindex(b"PK\1\2") + 42  # where the list says that the second file starts
    out, _ = load(whole[:far] + b"\0\0\0\x70" + whole[far + 4 :], status=None)
    assert read_files(out).items() <= {"a": b"first" * 9, "b": b"second"}.items()


@pytest.mark.parametrize("name", ["none", "record-gzip", "block-default", "block-snappy"])
def test_a_cut_sequence_file_is_reported(load, name):
    whole = (FIXTURES / f"bytes-{name}.seq").read_bytes()
    expected = parse_listing((FIXTURES / "bytes.expected.tsv").read_text())
    for size in 30, len(whole) // 2, len(whole) - 1:
        out, said = load(whole[:size], status=1)
        assert "truncated" in said
        assert digests(read_files(out)).items() <= expected.items()


def test_a_block_with_a_wrong_checksum_gives_no_file(load):
    whole = sequence_file(FILES, "Default", lambda data: zlib.compress(data, 0), block=True)
    assert not read_files(load(flipped(whole, -100), status=1)[0])


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (b"", "empty"),
        (b"just some text", "not a tar"),
        (b"SEQ\6" + vint(1 << 40), "absurd"),
        (sequence_header() + i32(2**31 - 1) + i32(2**31 - 9), "absurd"),
        (sequence_header() + i32(-7) + i32(1), "absurd"),
        (sequence_header() + sequence_record(text("a"), i32(2**31 - 1)), "lengths"),
        (sequence_header("Lz4") + sequence_record(text("a"), i32(9) + i32(2**31 - 1)), "absurd"),
        (sequence_header("Gzip", block=True) + SYNC + vint(1) + vint(1 << 50), "absurd"),
        (sequence_header() + SYNC[:-1] + b"!", "sync marker"),
        (sequence_header("Lzo"), "LzoCodec"),
        (sequence_header(key="MapWritable"), "MapWritable"),
        (member("a", size=1 << 60)[0].tobuf(tarfile.GNU_FORMAT), "runcated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_is_refused_with_its_cause(load, archive, cause):
    out, said = load(archive, status=1)
    assert cause in said and not read_files(out)


def test_an_endless_map_of_holes_is_refused(load):
    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "1"}
    archive = tar_of(member("a", b"99999999\n" + b"00000000\n" * (1 << 20), pax_headers=sparse))
    assert "absurdly long" in load(archive, status=1)[1]


@pytest.mark.parametrize("kind", ["tar", "zip", "seq", "har"])
def test_expansion_has_a_limit(load, work, kind):
    zeros = bytes(8 << 20)
    names = [f"f{number}" for number in range(36)]
    if kind == "tar":
        source = through("zstd")(tar_of(member("a", zeros))) * 36
    elif kind == "zip":
        source = zip_of(dict.fromkeys(names, zeros))
    elif kind == "seq":
        record = sequence_record(text("a"), zlib.compress(i32(len(zeros)) + zeros))
        source = sequence_header("Default") + record * 36
    else:
        lines = [f"%2F{name} file part-0 0 {len(zeros)}" for name in names]
        source = har_with(work, *lines, part=zeros)
    if isinstance(source, bytes):
        (work / "bomb").write_bytes(source)
        source = work / "bomb"
    said = packfs("import", source, work / "store", "--max-expansion", 2, status=1).stderr
    assert "expands more than 2 times" in said


def test_a_hostile_har_gives_only_what_is_sound(load, work):
    (work / "secret").write_text("not for the archive")
    har = har_with(
        work,
        "%2Ffine file part-0 2 3",
        "%2F..%2Fup file part-0 0 1",
        "%2Fnul%00 file part-0 0 1",
        "%2Fsideways file ../secret 0 1",
        "%2Flinked file part-1 0 1",
        "%2Fmissing file part-2 0 1",
        "%2Flong file part-0 5 6",
        f"%2Foverflow file part-0 {2**64 - 1} 2",
        "%2Fnegative file part-0 -1 2",
    )
    (har / "part-1").symlink_to(work / "secret")
    out, said = load(har, status=1)
    assert read_files(out) == {"fine": b"234"}
    for word in "up", "nul", "sideways", "linked", "missing", "long", "overflow", "line 10":
        assert word in said

    os.truncate(har / "_index", len("%2F dir none 0 0 \n"))
    assert "_index is truncated" in load(har, status=1)[1]
    (har / "_masterindex").unlink()
    assert "_masterindex" in load(har, status=1)[1]
