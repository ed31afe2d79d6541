"""A store, its mountpoint and its daemon, driven through the command line."""

import ctypes
import json
import os
import select
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from commands import PACKFS, TIMEOUT_SECONDS, mounts_under, packfs, run, wait_until

# Keeps sealing, repacking and cleaning at work under even a short test.
BUSY = "seal-age=1s,seal-size=1M,block-size=1M,keep=0"
# conda-forge's Python lacks the calls for pidfds.
LIBC = ctypes.CDLL(None)


def open_process(pid):
    assert (descriptor := LIBC.pidfd_open(pid, 0)) >= 0, f"there is no process {pid}"
    return descriptor


class Volume:
    def __init__(self, store, root):
        self.store = store
        self.root = root
        self.pid = None
        self._child = None
        self._pidfd = None
        self._worker = None

    def start(self, options=""):
        """Runs the daemon as a child, so that a crash or a sanitizer's exit status is seen."""
        flags = ["-o", options] if options else []
        self._child = subprocess.Popen([PACKFS, "mount", self.store, self.root, "-f", *flags])
        self._watch(self._child.pid)

    def try_mount(self, options=""):
        """False if the daemon refuses, which it must do with exit status 1."""
        self.start(options)
        wait_until(lambda: self._child.poll() is not None or self.serving(), "the mount")
        assert self._child.returncode in (None, 1), "the daemon crashed"
        self._worker = self.worker
        return self._child.returncode is None

    def mount(self, options=""):
        assert self.try_mount(options), "the mount was refused"
        return self.root

    def mount_detached(self, *flags):
        """Mounts as people do, leaving the daemon in the background."""
        packfs("mount", self.store, self.root, *flags)
        self._child = None
        self._watch(self.status()["pid"])
        self._worker = self.worker
        return self.root

    @property
    def worker(self):
        """The process that serves a writable mount, if there is one just now."""
        with suppress(OSError, IndexError):
            return int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()[0])
        return None

    def kill_worker(self, number=signal.SIGKILL):
        """Returns once the keeper has started another, which may still be opening the store."""
        wait_until(lambda: self.worker, "a worker")
        os.kill(old := self.worker, number)
        wait_until(lambda: self.worker not in (old, None) or self.has_ended(), "the next worker")
        self.expect_another_worker()

    def expect_another_worker(self):
        self._worker = None

    def restart(self, **options):
        self.expect_another_worker()
        return packfs("restart", self.root, **options)

    def serving(self):
        # In this order, or the bare directory could answer for a placeholder that comes next.
        if self.root not in mounts_under(self.root):
            return False
        try:
            os.statvfs(self.root)  # unlike stat, never answered from the kernel's cache
        except OSError:
            return False
        return self.root in mounts_under(self.root)

    def umount(self):
        assert self._worker in (None, self.worker), "the worker has crashed"
        packfs("umount", self.root)
        self.expect_clean_exit()

    def remount(self, options=""):
        self.umount()
        return self.mount(options)

    def expect_clean_exit(self):
        assert self.wait() in (0, None), "the daemon failed"
        assert not mounts_under(self.root)

    def expect_failure(self):
        assert self.wait() == 1, "the daemon did not report a failure"

    def has_ended(self):
        return self._child.poll() is not None

    def signal(self, number):
        if self._pidfd is not None:
            LIBC.pidfd_send_signal(self._pidfd, number, None, 0)

    def kill(self):
        """Leaves the dead mount in place."""
        assert self._worker in (None, self.worker), "the worker has crashed"
        worker = self.worker and open_process(self.worker)
        self.signal(signal.SIGKILL)
        assert self.wait() in (-signal.SIGKILL, None), "the daemon had died by itself"
        if worker:
            assert select.select([worker], [], [], TIMEOUT_SECONDS)[0], "the worker runs on"
            os.close(worker)

    def detach(self):
        run("fusermount3", "-uz", self.root)

    def close(self):
        """Ends the daemon. One that still runs must be able to finish cleanly."""
        try:
            if self._child and self._child.returncode is None:
                self.umount()
        finally:
            self.signal(signal.SIGKILL)
            self.wait()

    def flush(self):
        packfs("flush", self.root)

    def status(self):
        return json.loads(packfs("status", self.store, "--json").stdout)

    def check(self):
        packfs("check", self.store, "--data")

    def containers(self):
        return sorted(self.store.glob("containers/*.tar.zst"))

    def leaf_objects(self):
        return sorted(self.store.glob("leaves/*.leaves"))

    def _watch(self, pid):
        if self._pidfd is not None:
            os.close(self._pidfd)
        self.pid, self._pidfd = pid, open_process(pid)

    def wait(self):
        """The daemon's exit status, or None if it is not our child."""
        if self._pidfd is None:
            return None
        assert select.select([self._pidfd], [], [], TIMEOUT_SECONDS)[0], "the daemon runs on"
        os.close(self._pidfd)
        self.pid = self._pidfd = self._worker = None
        return self._child and self._child.wait()
