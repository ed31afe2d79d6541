"""PyTorch's loader, Arrow batches, shards for WebDataset, and the recipe for Parquet."""

import json
import os
import re
import runpy
import sys
from datetime import UTC, datetime

import packfs
import pyarrow.dataset
import pytest
import webdataset
from packfs.torch import Dataset
from torch.utils.data import DataLoader

from commands import PACKFS, run
from machine import REPOSITORY
from trees import noise, write_files

RECIPE = REPOSITORY / "docs/examples/to_parquet.py"
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")


def number_in(path, data):
    assert data == noise(500, number := int(os.path.basename(path)))
    return number


@pytest.mark.parametrize(("workers", "method"), [(0, None), (3, "fork"), (2, "spawn")])
def test_each_epoch_of_a_loader_has_every_file_once(work, workers, method):
    with packfs.open(work / "store", "w") as store:
        store.put_many((f"train/{i // 100}/{i}", noise(500, i)) for i in range(1000))
        data = Dataset(store, "train", shuffle=7, transform=number_in)
        store.put_many({"train/later": b""})
    options = {"multiprocessing_context": method, "persistent_workers": workers > 0}
    loader, epochs = DataLoader(data, batch_size=64, num_workers=workers, **options), []
    for epoch in 0, 1, 0:
        data.set_epoch(epoch)
        epochs.append([number for batch in loader for number in batch.tolist()])
        assert sorted(epochs[-1]) == list(range(1000))
    assert epochs[0] == epochs[2] != epochs[1]


def test_ranks_get_equal_shares_whatever_their_workers(work):
    packfs.open(work / "store", "w").put_many((str(i), noise(500, i)) for i in range(1003))
    shares = [
        list(DataLoader(data, batch_size=None, num_workers=2))
        for data in (Dataset(work / "store", transform=number_in, shard=(n, 2)) for n in range(2))
    ]
    assert sorted(shares[0] + shares[1]) == list(range(1003))
    assert [len(share) for share in shares] == [502, 501]


def test_arrow_batches_have_path_time_size_and_content(volume):
    files = {f"d/{i}": noise(i, i) for i in range(3000)} | {os.fsdecode(b"\xff"): b"odd"}
    write_files(volume.mount(), files)
    os.utime(volume.root / "d/7", ns=(0, -1_500_000_000))
    store = packfs.open(volume.root)
    table = store.batches(binary_paths=True).read_all()
    table.validate(full=True)
    rows = {os.fsdecode(row.pop("path")): row for row in table.to_pylist()}
    assert {path: row["content"] for path, row in rows.items()} == files
    time = datetime(1969, 12, 31, 23, 59, 58, 500_000, UTC)
    assert rows["d/7"] == {"time": time, "size": 7, "content": files["d/7"]}
    assert store.batches(exclude="d").read_all()["path"].to_pylist() == ["\\xff"]
    assert store.batches(glob="none").read_all().num_rows == 0


def test_webdataset_gets_each_sample_whole_from_the_shards(work):
    kinds = {"jpg": 3000, "cls": 1, "seg.png": 700}
    samples = {
        f"d{i % 2}/{i}": {kind: noise(size, i) for kind, size in kinds.items()} for i in range(200)
    }
    # The files of a sample lie far apart.
    files = ((f"train/{key}.{kind}", samples[key][kind]) for kind in kinds for key in samples)
    packfs.open(work / "store", "w").put_many(files)
    run(PACKFS, "export", work / "store", work / "out", "--path", "train", "--shard-size", "100K")

    shards = sorted((work / "out").iterdir())
    assert [shard.name for shard in shards] == [f"shard-{n:06}.tar" for n in range(len(shards))]
    assert all(90 << 10 < shard.stat().st_size <= 100 << 10 for shard in shards[:-1])
    read = list(webdataset.WebDataset([str(shard) for shard in shards], shardshuffle=False))
    assert len(read) == len(samples)
    assert {each["__key__"]: {kind: each[kind] for kind in kinds} for each in read} == samples


def test_the_manuals_examples_run(work):
    page = (REPOSITORY / "docs/library.md").read_text()
    script = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert "50200" in run(sys.executable, "-c", script, cwd=work).stdout


def events(numbers):
    return {
        f"in/day={i % 2}/{i}.json": json.dumps(
            {"n": i, "text": noise(200, i).hex()}, indent=1
        ).encode()
        for i in numbers
    }


def converted(out):
    table = pyarrow.dataset.dataset(out, partitioning="hive").to_table(["n", "day"])
    assert all(row["n"] % 2 == row["day"] for row in table.to_pylist())
    return sorted(table["n"].to_pylist())


def test_the_recipe_fills_blocks_and_takes_each_file_once(volume, work):
    def convert(**options):
        return run(sys.executable, RECIPE, root, "in", work / "out", 100_000, **options)

    write_files(
        root := volume.mount(), events(range(1500)) | {"in/day=0/2000.json.tmp": b'{"n":2000}'}
    )
    convert()
    (root / "in/day=0/2000.json.tmp").rename(root / "in/day=0/2000.json")
    (root / "in/day=1/1.json").rename(root / "in/day=1/renamed.json")
    write_files(root, events(range(1500, 2000)) | {"in/day=1/bad.json": b"{"})
    assert "in/day=1/bad.json" in convert(status=1).stderr
    assert converted(work / "out") == list(range(1500))
    (root / "in/day=1/bad.json").unlink()
    convert()
    assert converted(work / "out") == list(range(2001))
    *full, _ = sorted((work / "out/day=1").iterdir())
    assert full and all(100_000 <= file.stat().st_size < 130_000 for file in full)

    saved = {"2001.csv": b"\xef\xbb\xbfn,text\r\n2001,a\r\n", "2003.csv": b'n,text\n2003,"b\nc"'}
    write_files(root / "in/day=1", saved | {"empty.csv": b""})
    convert()
    assert converted(work / "out") == [*range(2002), 2003]

    write_files(root, events([2005]) | events([3]))
    assert "in/day=1/3.json" in convert(status=1).stderr
    write_files(root, events([2007]))
    volume.kill()
    for _ in "before the recovery", "after it":
        run(sys.executable, RECIPE, volume.store, "in", work / "out")
        run(PACKFS, "flush", volume.store)
    assert converted(work / "out") == [*range(2002), 2003, 2005, 2007]


@pytest.mark.parametrize("step", range(4))
def test_the_recipe_may_stop_at_any_point(work, monkeypatch, step):
    def stop_in_time(real):
        def call(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            return real(*arguments)

        return call

    def convert():
        runpy.run_path(RECIPE)["main"](str(work / "store"), "in", str(work / "out"))

    monkeypatch.setattr(os, "sync", lambda: None)
    store, steps = packfs.open(work / "store", "w"), iter(range(99))
    store.put_many(events(range(10)))
    convert()
    store.put_many(events(range(10, 20)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in "replace", "rename":
            patch.setattr(os, name, stop_in_time(getattr(os, name)))
        convert()
    convert()
    assert converted(work / "out") == list(range(20))
