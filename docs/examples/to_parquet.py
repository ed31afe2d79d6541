"""Usage: python to_parquet.py STORE PATH OUT [BLOCK_BYTES]

Turns the JSON and CSV files that have landed below PATH into Parquet files of about BLOCK_BYTES in
OUT, under their KEY=VALUE directories. Each run takes what has landed since the last, and fills up
each partition's last file. A run may be killed at any point, and no row is lost or doubled.

Producers must write a file under another name, such as *.tmp, and rename it. A file that changes
after it has been taken keeps its old rows; the run names it, and exits with 1.
"""

import fcntl
import io
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import packfs
import pyarrow
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

LANDED = ["*.json", "*.jsonl", "*.ndjson", "*.csv"]
UNFINISHED = [".*", "_temporary/"]
# Readers of Parquet pass over names that start with an underscore.
POSITION, STAGE = "_position", "_stage"


def all_files(store: packfs.Store, path: str) -> Iterator[str]:
    return (name for name, _ in store.scan(path, glob=LANDED, exclude=UNFINISHED))


def new_files(store: packfs.Store, path: str, since: str, changed: set[str]) -> Iterable[str]:
    new: dict[str, None] = {}
    for change in store.changes(path, since=since, glob=LANDED, exclude=UNFINISHED):
        was_new = new.pop(change.old_path or change.path, False) is None
        if change.type != "file" or change.kind == "deleted":
            continue
        if was_new or change.kind == "created":
            new[change.path] = None
        elif change.kind == "modified":
            changed.add(change.path)
    return new


def parse(header: bytes | None, bodies: list[bytes]) -> pyarrow.Table:
    """CSV has a header, and JSON has none."""
    text = io.BytesIO(b"\n".join(bodies if header is None else [header, *bodies]))
    whole = {"block_size": len(text.getbuffer()) + 1}
    if header is None:
        parsing = pyarrow.json.ParseOptions(newlines_in_values=True)
        return pyarrow.json.read_json(text, pyarrow.json.ReadOptions(**whole), parsing)
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    return pyarrow.csv.read_csv(text, pyarrow.csv.ReadOptions(**whole), parsing)


def parse_together(header: bytes | None, files: dict[str, bytes]) -> Iterator[pyarrow.Table]:
    """Files that do not go together are parsed in halves, down to the one that is bad."""
    try:
        yield parse(header, list(files.values()))
    except pyarrow.ArrowInvalid as error:
        if len(files) == 1:
            raise SystemExit(f"cannot parse {min(files)!r}; mend or delete it: {error}") from None
        pairs = list(files.items())
        for half in pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]:
            yield from parse_together(header, dict(half))


def tables(store: packfs.Store, paths: list[str], most_bytes: int) -> Iterator[pyarrow.Table]:
    groups: dict[bytes | None, dict[str, bytes]] = defaultdict(dict)
    waiting = 0
    for path in paths:
        header, body = None, store.read(path).removeprefix(b"\xef\xbb\xbf")
        if path.endswith(".csv"):
            header, _, body = body.partition(b"\n")
        if body.strip():
            groups[header and header.rstrip(b"\r")][path] = body
        waiting += len(body)
        if waiting >= most_bytes or path is paths[-1]:
            for header, files in groups.items():
                yield from parse_together(header, files)
            groups, waiting = defaultdict(dict), 0


def fitted(table: pyarrow.Table, schema: pyarrow.Schema) -> pyarrow.Table | None:
    """With these columns and types, if it needs no others."""
    try:
        both = pyarrow.concat_tables([schema.empty_table(), table], promote_options="permissive")
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):
        return None
    return both if both.schema == schema else None


def write_partition(new: Iterable[pyarrow.Table], out: Path, stage: Path, block_bytes: int) -> None:
    """A staged file replaces the one of its name."""
    done = sorted(out.glob("part-*.parquet"))
    number = int(done[-1].stem.removeprefix("part-")) + 1 if done else 0
    if done and done[-1].stat().st_size < block_bytes:
        last = pyarrow.parquet.ParquetFile(done[-1])
        new, number = chain(map(pyarrow.table, last.iter_batches(1 << 18)), new), number - 1
    stage.mkdir(parents=True, exist_ok=True)
    writer, file = None, stage
    for table in new:
        rows = writer and file.stat().st_size < block_bytes and fitted(table, writer.schema)
        if writer and rows:
            writer.write_table(rows)
            continue
        if writer:
            writer.close()
        file, number = stage / f"part-{number:06}.parquet", number + 1
        writer = pyarrow.parquet.ParquetWriter(file, table.schema, compression="zstd")
        writer.write_table(table)
    if writer:
        writer.close()


def publish(out: Path) -> None:
    """Moves a stage that has its position into place, and drops one that has none."""
    stage = out / STAGE
    if (stage / POSITION).exists():
        for file in stage.rglob("*.parquet"):
            (out / file.relative_to(stage)).parent.mkdir(parents=True, exist_ok=True)
            file.replace(out / file.relative_to(stage))
        os.sync()
        (stage / POSITION).replace(out / POSITION)
    shutil.rmtree(stage, ignore_errors=True)


def convert(target: str, path: str, out: Path, block_bytes: int) -> set[str]:
    (stage := out / STAGE).mkdir()
    changed: set[str] = set()
    # The feed has yet to tell of what a crash has left in the log.
    committed = packfs.open(target).position.partition(" +")[0]
    with packfs.open(target, as_of=committed) as store:
        since = (out / POSITION).read_text() if (out / POSITION).exists() else None
        partitions = defaultdict(list)
        for file in new_files(store, path, since, changed) if since else all_files(store, path):
            partitions[Path(*(name for name in file.split("/")[:-1] if "=" in name))].append(file)
        for partition, files in partitions.items():
            new = tables(store, files, block_bytes // 4)
            write_partition(new, out / partition, stage / partition, block_bytes)
        (stage / "position").write_text(store.position)
    os.sync()
    (stage / "position").rename(stage / POSITION)
    os.sync()
    return changed


def main(target: str, path: str, destination: str, block: str = str(128 << 20)) -> None:
    (out := Path(destination)).mkdir(parents=True, exist_ok=True)
    with open(out / "_lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        publish(out)
        changed = convert(target, path, out, int(block))
        publish(out)
    if changed:
        raise SystemExit(f"these have changed, and their rows stay as they were: {sorted(changed)}")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
