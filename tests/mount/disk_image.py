"""A small ext4 filesystem of a test's own, to fill up or to cut the power of."""

import fcntl
import os
import struct

from commands import run, wait_until

EXT4_IOC_SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = struct.pack("I", 2)


class DiskImage:
    def __init__(self, directory):
        self.image = directory / "image"
        self.root = directory / "disk"
        self.root.mkdir()
        run("truncate", "--size=512M", self.image)
        run("mkfs.ext4", "-q", "-m0", "-b4096", self.image)
        self._mount()

    def cut_power(self, just_before=lambda: None):
        """Drops whatever is not yet on the device."""
        # The call stops whichever filesystem holds the path, so that must be our image.
        device = run("findmnt", "-no", "SOURCE", "-M", self.root).stdout.strip()
        backing = run("losetup", "-nO", "BACK-FILE", device).stdout.strip()
        if backing != str(self.image):
            raise RuntimeError(f"{self.root} is not on {self.image}")
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            just_before()
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, NO_LOG_FLUSH)
        finally:
            os.close(descriptor)

    def restore_power(self):
        wait_until(lambda: run("umount", self.root, status=None).returncode == 0, "the unmount")
        # A mount namespace of a test beside this one may have a copy of the mount, and mounting
        # again would then give the same dead filesystem. This takes it out of them all.
        self.root.rmdir()
        self.root.mkdir()
        wait_until(lambda: not run("losetup", "-j", self.image).stdout, "the loop device to go")
        self._mount()

    def _mount(self):
        run("mount", "-o", "loop", self.image, self.root)
