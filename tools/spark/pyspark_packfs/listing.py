"""The data source behind `read`. Its `content` only says where a file's bytes are."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from urllib.parse import unquote

import pyarrow
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StringType, StructField, StructType

from .containers import read_files
from .locations import ContainerLine, FileLine, StoreLine, Task, path_of
from .login import Login
from .objects import open_objects
from .source import BATCH_ROWS, SCHEMA, Choice, attributes, batches

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def listing_schema(partitions: Sequence[str]) -> StructType:
    strings = [StructField(name, StringType()) for name in ("content", *partitions)]
    return StructType([*SCHEMA.fields[:-1], *strings])


@lru_cache(maxsize=1024)
def partition_values(directory: str) -> dict[str, str | None]:
    """Of several directories with one key, the innermost counts."""
    values: dict[str, str | None] = {}
    for name in directory.split("/"):
        if "=" in name:
            key, value = (unquote(part, errors="backslashreplace") for part in name.split("=", 1))
            values[key] = None if value == HIVE_NULL else value
    return values


def location_of(file: FileLine, task: Task) -> str:
    """Whole in itself, since Spark may drop or move any row. It holds no credential."""
    needed = {piece[3] for piece in file["pieces"]}
    return json.dumps([task.store, [task.containers[number] for number in needed], file])


def contents_at(locations: Iterator[pyarrow.Array], login: Login) -> Iterator[pyarrow.Array]:
    """It takes all of a task's locations first, so that no frame is fetched twice."""
    store = StoreLine()
    containers: dict[int, ContainerLine] = {}
    files: list[FileLine] = []
    for array in locations:
        for location in array.to_pylist():
            store, needed, file = json.loads(location)
            containers |= {line["id"]: line for line in needed}
            files.append(file)
    if files:
        contents = read_files(open_objects(store, login), containers, files, login.key)
        for batch in batches(files):
            yield pyarrow.array([next(contents) for _ in batch], pyarrow.binary())


class ListingReader(DataSourceReader):
    def __init__(self, choice: Choice, keys: list[str]) -> None:
        self._choice = choice
        self._keys = keys

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(task) for task in self._choice.tasks()]

    def read(self, partition: InputPartition) -> Iterator[pyarrow.RecordBatch]:
        task: Task = partition.value
        files = task.files()
        for start in range(0, len(files), BATCH_ROWS):
            batch = files[start : start + BATCH_ROWS]
            values = [partition_values(path_of(file).rpartition("/")[0]) for file in batch]
            strings: dict[str, list[str | None]] = {}
            strings["content"] = [location_of(file, task) for file in batch]
            for key in self._keys:
                strings[key] = [each.get(key) for each in values]
            yield pyarrow.RecordBatch.from_pydict(
                attributes(batch)
                | {name: pyarrow.array(each, pyarrow.string()) for name, each in strings.items()}
            )


class ListingSource(DataSource):
    """It must be given a `listing_schema`."""

    def reader(self, schema: StructType) -> ListingReader:
        return ListingReader(Choice(self.options), schema.names[len(SCHEMA) :])
