"""The subjects of the comparison."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from subjects import CLIENT, ROOT, ZSTD_LEVEL, Command, Disk, Subject, ext4_on, packfs_on, run

PROGRAMS = ROOT / "build-servers/peers/bin"
IMAGE = "squashfs"
RELEASE = "packfs release"
ZSTD = f"zstd level {ZSTD_LEVEL}"


@dataclass(frozen=True)
class Peer:
    make: Callable[[Disk], Subject]
    compression: str = "none"
    # Who fills it, if it is read-only.
    filled_by: str = ""
    # Some get that part of the files only, or a run would take hours.
    share: float = 1
    # Whether it keeps files on the disk, and fsync puts them there.
    has_disk: bool = True
    syncs: bool = True


def mounted_by(command: Callable[[Disk], Command]) -> Callable[[Disk], Subject]:
    def make(disk: Disk) -> Subject:
        tree = disk.path.with_name("tree")
        return Subject(disk, tree, [*command(disk), tree])

    return make


def seaweedfs(disk: Disk) -> Command:
    return ["unshare", "--net", ROOT / "tests/bench/seaweedfs", PROGRAMS / "weed", disk.path / "w"]


PEERS = {
    "packfs": Peer(packfs_on, ZSTD),
    "packfs ro": Peer(lambda disk: packfs_on(disk, "ro"), ZSTD, filled_by="packfs"),
    "ceiling": Peer(
        mounted_by(lambda disk: [CLIENT.with_name("bench_ceiling"), disk.path / "memory"]),
        share=1 / 2,
        has_disk=False,
        syncs=False,
    ),
    "ext4": Peer(ext4_on),
    "SquashFS": Peer(
        mounted_by(lambda disk: ["mount", "-o", "loop,ro", disk.path / IMAGE]), ZSTD, "mksquashfs"
    ),
    "squashfuse_ll": Peer(
        mounted_by(lambda disk: [PROGRAMS / "squashfuse_ll", "-f", disk.path / IMAGE]),
        ZSTD,
        "mksquashfs",
        share=1 / 8,
    ),
    "fuse-zip": Peer(
        mounted_by(lambda disk: ["fuse-zip", "-f", disk.path / "files.zip"]),
        "deflate level 9, libzip's default",
        share=1 / 8,
        syncs=False,
    ),
    "SeaweedFS": Peer(
        mounted_by(seaweedfs), "gzip level 1, where it sees fit", share=1 / 100, syncs=False
    ),
}


def add_release(program: Path) -> None:
    PEERS[RELEASE] = Peer(lambda disk: packfs_on(disk, program=program), ZSTD)


def install_peers() -> None:
    if not (PROGRAMS / "duckdb").exists():
        where = ("--prefix", str(PROGRAMS.parent), "--channel", "conda-forge")
        programs = "seaweedfs", "squashfuse", "duckdb-cli"
        run("micromamba", "create", "--quiet", "--yes", *where, *programs)
