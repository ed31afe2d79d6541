"""Zips, 7zs and tars as other programs really write them. No file may vanish or change unsaid."""

import gzip
import os
import tarfile
import zipfile
import zlib

import pytest

from commands import packfs, run
from foreign import member, tar_of
from test_archives import FILES, TAR, flipped, load, through, zip_of  # noqa: F401
from trees import read_files, write_files

# ruff: noqa: F811


def seven_zip(work, *options):
    write_files(work / "tree", FILES)
    run("7zz", "a", *options, work / "made.x", ".", cwd=work / "tree")
    return (work / "made.x").read_bytes()


def test_names_without_a_charset_keep_their_bytes_or_are_converted(load):
    raw = "予定表".encode("cp932")
    archive = zip_of({"memo": b"1", "######": b"2"}, system=0).replace(b"######", raw)
    assert read_files(load(archive)[0]) == {"memo": b"1", os.fsdecode(raw): b"2"}
    assert read_files(load(archive, "--names-from", "CP932")[0]) == {"memo": b"1", "予定表": b"2"}
    assert "not valid UTF-8" in load(archive, "--names-from", "UTF-8", status=1)[1]
    assert "iconv -l" in load(archive, "--names-from", "klingon", status=2)[1]


def test_two_members_under_one_name_are_reported(load):
    out, said = load(zip_of({"a/b": b"1", "a\\b": b"2"}, system=0), status=1)
    assert read_files(out) == {"a/b": b"2"} and "two members" in said
    unlike = {"é": b"1", "e\u0301": b"2"}
    assert read_files(load(zip_of(unlike))[0]) == unlike


@pytest.mark.parametrize("piped", [False, True])
def test_a_zip64_between_a_stub_and_a_long_comment(load, work, piped):
    write_files(work / "tree", FILES)
    run("zip", "-qr", "-fz", work / "a.zip", ".", cwd=work / "tree")
    comment = b"c" * 65000 + zip_of({})
    whole = (work / "a.zip").read_bytes()[:-2] + len(comment).to_bytes(2, "little") + comment
    assert read_files(load(b"#!/bin/sh\n" * 99 + whole, piped=piped)[0]) == FILES


def test_a_zip_within_a_damaged_archive_does_not_pass_for_it(load):
    inner = zip_of({"inner": b"1"})
    load(zip_of({"a.zip": inner}, method=zipfile.ZIP_STORED)[:-30], status=1)
    load(flipped(tar_of(member("a.zip", inner)), 0), status=1)


@pytest.mark.parametrize("method", ["BZip2", "LZMA", "PPMd", "xz"])
def test_the_methods_of_zip(load, work, method):
    assert read_files(load(seven_zip(work, "-tzip", f"-mm={method}"))[0]) == FILES


@pytest.mark.parametrize("kind", ["-tzip", "-t7z"])
@pytest.mark.parametrize(
    ("option", "cause"), [("-mm=Deflate64", "Deflate64"), ("-px", "encrypted")]
)
def test_what_cannot_be_read_is_named_with_a_way_round(load, work, kind, option, cause):
    said = load(seven_zip(work, kind, option), status=1)[1]
    assert cause in said and "unpack the archive with" in said


def test_a_7z_is_read_whole_or_reported(load, work):
    whole = seven_zip(work, "-t7z")
    for piped in False, True:
        assert read_files(load(whole, piped=piped)[0]) == FILES
    for damaged in whole[:-9], flipped(whole, len(whole) // 2):
        assert read_files(load(damaged, status=1)[0]).items() <= FILES.items()


def test_a_7z_cannot_claim_gigabytes(load):
    def summed(data):
        return zlib.crc32(data).to_bytes(4, "little")

    listing = b"\1\5\xf0" + (99_000_000).to_bytes(4, "little") + b"\0\0"
    start = bytes(8) + len(listing).to_bytes(8, "little") + summed(listing)
    load(b"7z\xbc\xaf\x27\x1c\0\4" + summed(start) + start + listing, status=1)


def test_what_follows_a_tar_is_padding_or_reported(load):
    for padding in bytes(100), b"\n", b"\xff" * 2000:
        assert read_files(load(gzip.compress(TAR + padding))[0]) == FILES
    for rest in flipped(TAR, 0), TAR[:400]:
        assert read_files(load(TAR + rest, status=1)[0]) == FILES


@pytest.mark.parametrize("program", ["gzip", "xz"])
def test_a_small_cut_tar_gives_its_intact_files(load, program):
    stored = through(program)(TAR)
    files = read_files(load(stored[: len(stored) * 3 // 4], status=1)[0])
    assert files and files.items() <= FILES.items()


def test_the_old_format_of_lz4(load):
    assert read_files(load(through("lz4", "-l")(TAR))[0]) == FILES


@pytest.mark.parametrize("kind", [tarfile.DIRTYPE, tarfile.LNKTYPE])
def test_a_size_without_data_swallows_no_file(load, kind):
    odd = member("odd", type=kind, linkname="a", size=1024, pax_headers={"size": "1024"})[0]
    archive = tar_of(member("a", b"1"))[:1024] + odd.tobuf() + tar_of(member("b", b"2"))
    assert read_files(load(archive)[0]).items() >= {"a": b"1", "b": b"2"}.items()


@pytest.mark.parametrize(
    "form", ["--format=gnu", *(f"--sparse-version={v}" for v in (0.0, 0.1, 1.0))]
)
def test_huge_sparse_files_pass_from_and_to_gnu_tar(load, work, form):
    offsets = [number << 30 for number in range(10)]
    with open(work / "holes", "wb") as file:
        for offset in offsets:
            os.pwrite(file.fileno(), b"data", offset)
    run("tar", "--format=pax", "-S", form, "-cf", "a.tar", "holes", cwd=work)
    load(work / "a.tar")
    packfs("export", work / "store", work / "b.tar")
    run("tar", "-xf", "b.tar", "--one-top-level", cwd=work)
    with open(work / "b/holes", "rb") as file:
        assert [os.pread(file.fileno(), 4, offset) for offset in offsets] == [b"data"] * 10
    assert (work / "b/holes").stat().st_size == offsets[-1] + 4


@pytest.mark.parametrize("nanos", [-1_250_000_000, -1])
def test_early_times_and_odd_xattr_names_pass_from_and_to_gnu_tar(load, work, nanos):
    name = "user.é b=%41"
    (work / "f").touch()
    os.setxattr(work / "f", name, b"1")
    os.utime(work / "f", ns=(0, nanos))
    run("tar", "--posix", "--xattrs", "-cf", "a.tar", "f", cwd=work)
    out, _ = load(work / "a.tar")
    packfs("export", work / "store", work / "b.tar")
    run("tar", "--xattrs", "-xf", "b.tar", "--one-top-level", cwd=work)
    for copy in out / "f", work / "b/f":
        assert (copy.stat().st_mtime_ns, os.getxattr(copy, name)) == (nanos, b"1")
