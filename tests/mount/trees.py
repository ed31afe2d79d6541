"""Sample trees, as dictionaries from relative path to bytes."""

import errno
import os
import random


def sample_files(count, seed=1, top="tree"):
    """Small text files that compress about as well as source code, 50 to a directory."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(2, 5)).hex() for _ in range(300)]
    return {
        f"{top}/d{i // 50}/{rng.getrandbits(48):012x}.txt": " ".join(
            rng.choices(words, k=rng.randint(1, 400))
        ).encode()
        for i in range(count)
    }


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def write_files(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def _raise(error):
    raise error


def paths_in(root):
    walk = os.walk(root, onerror=_raise)
    return [os.path.relpath(f"{top}/{name}", root) for top, _, names in walk for name in names]


def read_files(root):
    return {name: (root / name).read_bytes() for name in paths_in(root)}


def assert_holds(root, files):
    """Names what differs, where comparing dictionaries would print all their bytes."""
    found = read_files(root)
    wrong = [name for name in sorted(found | files) if found.get(name) != files.get(name)]
    assert not wrong, f"{len(wrong)} files are missing, extra or different: {wrong[:5]}"


def unreadable(root, files):
    """The files that give EIO. All the others must be there and right."""
    failed = set()
    for name, data in files.items():
        try:
            right = (root / name).read_bytes() == data
            assert right, f"{name} has wrong bytes"
        except OSError as error:
            assert error.errno == errno.EIO, error
            failed.add(name)
    return failed


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
