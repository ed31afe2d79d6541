"""Fixtures that leave no daemon or mount behind, and let no test hang."""

import os
import signal
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from commands import mounts_under, run
from disk_image import DiskImage
from volume import BUSY, Volume


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root")


@pytest.fixture
def work():
    """A scratch directory that other users can enter."""
    directory = Path(tempfile.mkdtemp(prefix="packfs-")).resolve()
    directory.chmod(0o755)
    umask = os.umask(0o022)
    yield directory
    os.umask(umask)
    unmount = ["umount", "--lazy"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
    for point in reversed(mounts_under(directory)):
        run(*unmount, point, status=None)
    run("rm", "-rf", "--one-file-system", directory)


@pytest.fixture
def make_volume(work, request):
    volumes = []
    expired = threading.Event()

    def make(store=work / "store", root=work / "mount"):
        volumes.append(Volume(store, root))
        cleanup.callback(volumes[-1].close)
        return volumes[-1]

    def expire():
        # Only the death of the daemon frees a call that is stuck in its mount.
        expired.set()
        for volume in volumes:
            volume.signal(signal.SIGKILL)

    marker = request.node.get_closest_marker("deadline")
    watchdog = threading.Timer(marker.args[0] if marker else 120, expire)
    watchdog.start()
    with ExitStack() as cleanup:
        cleanup.callback(watchdog.cancel)
        yield make
        assert not expired.is_set(), "the test passed its deadline"


@pytest.fixture
def volume(make_volume):
    """Not yet created or mounted."""
    return make_volume()


@pytest.fixture
def root(volume):
    """The top of `volume`, mounted and sealing often. The store must be sound afterwards."""
    yield volume.mount(BUSY)
    volume.close()
    volume.check()


@pytest.fixture
def disk(work):
    return DiskImage(work)


@pytest.fixture
def volume_on_disk(disk, make_volume):
    return make_volume(disk.root / "store")
