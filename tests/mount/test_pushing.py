"""A read-only mount puts files into the page cache ahead of their reader."""

import os

import pytest

from commands import packfs, wait_until
from metrics import free_port, scrape
from trees import assert_holds, noise, sample_files, unreadable, write_files

SIZES = [0, 1, 4095, 4096, 4097, 65_536, 65_537, 300_000]
FILES = sample_files(500) | {f"tree/d3/{size}": noise(size, size) for size in SIZES}


def reads_to_hold_files(volume, options):
    """Gives a function, since a request is counted some time after its answer."""
    port = free_port()
    assert_holds(volume.remount(f"{options},metrics={port}"), FILES)
    return lambda: scrape(port)['request_duration_seconds_count{operation="read"}']


def test_a_scan_of_a_read_only_mount_asks_for_few_files(volume):
    write_files(volume.mount(), FILES)
    assert reads_to_hold_files(volume, "ro")() < len(FILES) / 2


@pytest.mark.parametrize("options", ["rw", "follow"])
def test_nothing_is_pushed_where_files_can_change(volume, options):
    write_files(volume.mount(), FILES)
    reads = reads_to_hold_files(volume, options)
    wait_until(lambda: reads() >= len(FILES) - 1, "a request for each file", seconds=10)


def test_a_damaged_file_is_not_pushed(volume):
    packfs("init", volume.store, "-o", "parity=0")
    write_files(volume.mount(), FILES)
    volume.umount()
    (container,) = volume.containers()
    with open(container, "r+b") as file:
        file.seek(os.path.getsize(container) * 3 // 4)
        file.write(b"damage")
    failed = unreadable(volume.mount(), FILES)
    root = volume.remount("ro")
    assert sum(len(names) for _, _, names in os.walk(root)) == len(FILES)
    assert unreadable(root, FILES) == failed != set()
