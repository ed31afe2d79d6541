"""Running programs and waiting for things, always with a limit."""

import multiprocessing
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PACKFS = Path(os.environ.get("PACKFS", Path(__file__).parents[2] / "build/packfs")).resolve()
TIMEOUT_SECONDS = 100
NOBODY = 65534


def run(*command, status=0, timeout=TIMEOUT_SECONDS, **options):
    """Runs a program, which must exit with `status` unless that is None."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        errors="surrogateescape",
        timeout=timeout,
        **options,
    )
    assert status in (None, done.returncode), (
        f"{done.args} exited with {done.returncode}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    )
    return done


def packfs(*arguments, **options):
    return run(PACKFS, *arguments, **options)


@contextmanager
def background(*command, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    with process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    pause = 0.002
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.1)


@contextmanager
def injecting(pid, calls, fault, *options):
    def traced():
        statuses = Path(f"/proc/{pid}/task").glob("*/status")
        return all("TracerPid:\t0\n" not in status.read_text() for status in statuses)

    faults = ["-e", f"trace={calls}", "-e", f"inject={calls}:{fault}"]
    with background("strace", "-fqq", "-p", pid, *faults, *options) as tracer:
        wait_until(traced, "strace to attach")
        yield
        tracer.terminate()
        # strace can wait for ever to detach from a process that it has killed.
        with suppress(subprocess.TimeoutExpired):
            tracer.wait(2)


@contextmanager
def fails_with(code):
    with pytest.raises(OSError) as raised:
        yield
    assert raised.value.errno == code, f"{raised.value}, instead of {os.strerror(code)}"


def in_child(function, user=None):
    """Calls `function` in a process of its own, as `user` if given. It must not raise."""

    def main():
        if user is not None:
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
        function()

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0, f"{function.__name__} failed: see the captured stderr"


def mounts_under(directory):
    """Asks the kernel's table, since a dead or stuck mount cannot be asked."""
    points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    return [Path(point) for point in points if f"{point}/".startswith(f"{directory}/")]
