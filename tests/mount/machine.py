"""This machine, with system directories and processes of its own, so that a test may install."""

import re
import subprocess
from pathlib import Path

from commands import PACKFS, run

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = PACKFS.parent

START = """
    # These are copies of others' mounts, whose workers a package's upgrade would restart.
    umount --all --lazy --no-canonicalize --internal-only --types fuse.packfs || true
    mount -t tmpfs none "$0"
    for name in etc opt srv usr var; do
      mkdir "$0/$name" "$0/$name.work"
      mount -t overlay none -o "lowerdir=/$name,upperdir=$0/$name,workdir=$0/$name.work" "/$name"
    done
    mount -t tmpfs none /run
    ip link set lo up
    echo ready
    read -r _
"""


class Machine:
    """Closing it ends its processes and mounts, and forgets what was written to the system."""

    def __init__(self, work):
        self.reaches_servers = False  # or else its network is a loopback of its own
        self.home = work / "home"
        self.home.mkdir()
        (work / "layers").mkdir()
        unshare = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
        self._first = subprocess.Popen(
            [*unshare, "sh", "-ec", START, work / "layers"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._first.stdout.readline() == b"ready\n"

    def command(self, script):
        spaces = f"/proc/{self._first.pid}/ns"
        enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        enter += [] if self.reaches_servers else [f"--net={spaces}/net"]
        return [*enter, "env", f"--chdir={self.home}", "bash", "-euo", "pipefail", "-c", script]

    def run(self, script, **options):
        return run(*self.command(script), stdin=subprocess.DEVNULL, **options)

    def install_build(self):
        self.run(f"cmake --install '{BUILD}' --prefix /usr")

    def close(self):
        self._first.communicate()


def build_options():
    """Those of the build under test, which the compiler's cache therefore has."""
    names = "CMAKE_(?:BUILD_TYPE|CXX_COMPILER|CXX_FLAGS|PROJECT_INCLUDE)|PACKFS_WERROR"
    cache = (BUILD / "CMakeCache.txt").read_text()
    return [f"-D{line}" for line in re.findall(f"^(?:{names}):.*", cache, re.MULTILINE)]


def clone_and_build(directory):
    """Builds the last commit from a git URL."""
    run("git", "-c", "safe.directory=*", "clone", f"file://{REPOSITORY}", directory)
    run(directory / "tools/build", "build", "product", *build_options(), timeout=1500)


def unpacked(package):
    """A Debian package's files, kept with the build. Installing it would start its server."""
    directory = BUILD / "unpacked" / package
    if not (directory / "usr").exists():
        directory.mkdir(parents=True, exist_ok=True)
        if run("apt-get", "download", package, cwd=directory, status=None).returncode != 0:
            run("apt-get", "update", status=None)
            run("apt-get", "download", package, cwd=directory)
        run("dpkg-deb", "--extract", max(directory.glob("*.deb")), directory)
    return directory
