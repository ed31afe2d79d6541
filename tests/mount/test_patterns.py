"""--include, --exclude and --exclude-from, judged against rsync."""

import pytest

from commands import packfs, run
from trees import write_files

NAMES = "x a/b a/x/f a/m/b a/m/n/b.log a.log q/a/b/f q/a/m/b q/x/f q/[1] #c ab/ab/abc"
AS_IN_RSYNC = """
    x x/ /x /a/b * /* */ *.log ?.log [a-c] [!a-p]/ [[:digit:]#]c \\[1] /*/m /a/*/b ** **/ /** **/x
    **/x/ /**/x **.log a/** /a/** a/**/b a/**/*.log a**b a/*** /a/*** **/a/**/b m/** **/a*/a*c
"""


@pytest.fixture
def source(work):
    write_files(work / "source", dict.fromkeys(NAMES.split(), b"1"))
    return work / "source"


def copied_by_rsync(source, *options):
    lines = run("rsync", "-rn", "--out-format=%n", *options, f"{source}/", source.parent / "none")
    return sorted(set(lines.stdout.splitlines()) - {"./"})


def listed(store, *options, **how):
    lines = packfs("changes", store, "--all", *options, **how).stdout.splitlines()
    return sorted(line.split("\t")[1] for line in lines)


def test_patterns_leave_out_what_rsync_does(source, volume):
    packfs("import", source, volume.mount())
    from_the_top = {"./x": "/x", "./a/**": "/a/**", "././q/": "/q/", "a/b": "/a/b"}
    for ours, theirs in [*((same, same) for same in AS_IN_RSYNC.split()), *from_the_top.items()]:
        expected = copied_by_rsync(source, "--exclude", theirs)
        assert listed(volume.root, "--exclude", ours) == expected, ours


def test_a_list_is_read_however_it_was_saved(source, volume, work):
    clean = "*.log\n#c\n\n; also a comment\n- /q/a/**\nx/\n"
    (work / "list").write_text(clean)
    expected = copied_by_rsync(source, "--exclude-from", work / "list")
    packfs("import", source, volume.mount(), "--exclude-from", "list", cwd=work)
    assert listed(volume.root) == expected
    packfs("import", source, volume.root)
    assert listed(volume.root, "--exclude-from", "-", input=clean) == expected
    for text in [
        "\ufeff" + clean.strip(),
        *(clean.replace("\n", e) for e in ("\r\n", "\r", " \n")),
    ]:
        (work / "list").write_bytes(text.encode())
        assert listed(volume.root, "--exclude-from", work / "list") == expected, repr(text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [("x\n".encode("utf-16"), "UTF-16"), (b"x\n+ y\n", "line 2"), (b"x\n" * 10_001, "too long")],
    ids=["utf-16", "include", "long"],
)
def test_a_list_that_would_be_misread_is_refused(source, work, data, cause):
    (work / "list").write_bytes(data)
    refused = packfs("import", source, work / "store", "--exclude-from", work / "list", status=2)
    assert cause in refused.stderr and not (work / "store").exists()


def test_a_pattern_that_matched_nothing_is_named_once(source, work):
    options = ("--exclude", "*.log", "--exclude", "a.*", "--exclude", "cahce", "--include", "*")
    run("tar", "-cf", work / "all.tar", "-C", source, ".")
    for command in (
        ("import", "--verify", source),
        ("verify", source),
        ("import", work / "all.tar"),
    ):
        warnings = packfs(*command, work / "store", *options).stderr.splitlines()
        assert len(warnings) == 1 and "'cahce' matched nothing" in warnings[0]
