"""The consumer of docs/landing.md, run as it is printed there."""

import os
import re
import shutil
import subprocess

import pytest

from commands import NOBODY, PACKFS, background, packfs, run, wait_until
from machine import REPOSITORY
from trees import write_files


@pytest.fixture
def consumer(volume, work):
    """Gives the arguments for running a script after the page's functions."""
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/landing.md").read_text(), re.DOTALL)
    recipe = next(block for block in blocks if "consume() {" in block)
    home = work / "consumer"
    home.mkdir()
    home.chmod(0o777)
    shutil.copy(PACKFS, home)
    functions = recipe.replace("/srv/landing", str(volume.root))
    (volume.mount() / "events").mkdir()
    return lambda script: ("bash", "-c", f"cd {home}; PATH={home}:$PATH\n{functions}\n{script}")


def handled(output):
    return sorted(re.findall(r"^ *\d+ events/(.*)$", output, re.MULTILINE))


def test_each_finished_file_is_handled_once(consumer, volume):
    events = volume.root / "events"
    write_files(events, {"a.tmp": b"first half", "--help": b"1", "b c": b"2"})
    (events / "dangling").symlink_to("nowhere")
    os.mkfifo(events / "pipe")
    assert handled(run(*consumer("consume")).stdout) == ["--help", "b c"]
    write_files(events, {"a.tmp": b"both halves"})
    (events / "a.tmp").rename(events / "a")
    assert handled(run(*consumer("consume")).stdout) == ["a"]
    assert run(*consumer("consume")).stdout == ""


def test_a_file_that_is_deleted_meanwhile_holds_nothing_up(consumer, volume):
    events = volume.root / "events"
    run(*consumer("consume"))
    write_files(events, {"before": b"1", "during": b"2", "stays": b"3"})
    volume.flush()
    (events / "before").unlink()
    run(*consumer(f'xargs() {{ rm {events}/during; command xargs "$@"; }}; ! consume'))
    assert handled(run(*consumer("consume")).stdout) == ["stays"]


@pytest.mark.parametrize("end", ["kill", "umount"])
def test_it_outlives_a_restart_of_the_mount(consumer, volume, work, end):
    output = work / "output"
    command = consumer("sleep() { echo round; command sleep 0.05; }; keep_consuming")
    with open(output, "w") as sink, background(*command, stdout=sink, stderr=subprocess.STDOUT):
        wait_until(lambda: "round" in output.read_text(), "the first round")
        write_files(volume.root / "events", {"before": b"1"})
        if end == "kill":
            volume.kill()
        else:
            wait_until(lambda: packfs("umount", volume.root, status=None).returncode == 0, "umount")
            volume.expect_clean_exit()
        wait_until(lambda: "trying again" in output.read_text(), "a failed round")
        write_files(volume.mount() / "events", {"after": b"2"})
        wait_until(lambda: set(handled(output.read_text())) == {"before", "after"}, "both files")


@pytest.mark.root
def test_a_member_of_the_feed_group_can_run_it(consumer, volume):
    packfs("config", volume.root, "feed-group", "4242")
    write_files(volume.root / "events", {"a": b"1"})
    member = {"user": NOBODY, "group": NOBODY, "extra_groups": [4242]}
    assert handled(run(*consumer("consume && consume"), **member).stdout) == ["a"]
