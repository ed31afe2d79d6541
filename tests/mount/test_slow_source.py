"""import and verify from a source that makes each open wait, as NFS does."""

import json
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from commands import PACKFS, background, packfs, run, wait_until
from trees import assert_holds, write_files

SLOW_SOURCE = PACKFS.parent / "tests/bench/bench_slow_source"
WIDE = {f"wide/{number:03}": b"%d" % number for number in range(300)}
SCATTERED = {f"{number % 3}/{number:03}/only": b"%d" % number for number in range(150)}


@contextmanager
def slow_view(work):
    """Of work/source. The counts are there once it is left."""
    view = SimpleNamespace(path=work / "slow")
    view.path.mkdir(exist_ok=True)
    with background(SLOW_SOURCE, work / "source", "3", view.path, stdout=subprocess.PIPE) as server:
        wait_until(view.path.is_mount, "the slow source")
        yield view
        run("fusermount3", "-uz", view.path)
        view.most_at_once, view.reads = map(int, server.communicate(timeout=30)[0].split())


@pytest.mark.parametrize("files", [WIDE, SCATTERED], ids=["wide", "scattered"])
def test_a_slow_source_is_read_in_parallel_by_default(work, volume, files):
    write_files(work / "source", files)
    with slow_view(work) as first:
        packfs("import", first.path, volume.store)
    assert first.most_at_once > 4
    assert first.reads == len(files)
    with slow_view(work) as again:
        report = json.loads(packfs("import", again.path, volume.store, "--json").stdout)
    assert report["unchanged"] == len(files)
    assert again.reads < len(files) / 2
    assert_holds(volume.mount("ro"), files)


@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_limits_the_opens_at_once(work, volume, jobs):
    write_files(work / "source", WIDE)
    packfs("import", work / "source", volume.store)
    with slow_view(work) as view:
        done = packfs("verify", view.path, volume.store, "--jobs", str(jobs), "--json")
    assert json.loads(done.stdout)["verified"] == len(WIDE)
    assert (view.most_at_once > 1) == (jobs > 1)
    assert view.most_at_once <= jobs


@pytest.mark.parametrize("jobs", ["0", "257", "many"])
def test_a_wrong_number_of_jobs_is_refused(work, jobs):
    (work / "source").mkdir()
    refused = packfs("import", work / "source", work / "store", "--jobs", jobs, status=2)
    assert "from 1 to 256" in refused.stderr
    assert not (work / "store").exists()
