"""The data source: `partitions` runs on the driver, and `read` on executors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import pyarrow
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import (
    BinaryType,
    LongType,
    StringType,
    StructField,
    StructType,
    TimestampType,
)

from .containers import read_files
from .locations import FileLine, Task, path_of, plan
from .login import Login, log_in
from .objects import open_objects
from .period import period_of
from .program import PackfsError, packfs
from .writer import PackfsWriter

SCHEMA = StructType(
    [
        StructField("path", StringType()),
        StructField("modificationTime", TimestampType()),
        StructField("length", LongType()),
        StructField("content", BinaryType()),
    ]
)
OPTIONS = ["path", "under", "asOf", "since", "pathGlobFilter", "exclude", "excludeTemporary"]
OPTIONS += ["modifiedAfter", "modifiedBefore", "timeZone"]
# binaryFile needs it for what packfs always does.
IGNORED_OPTION = "recursiveFileLookup"
BATCH_BYTES = 4 << 20
BATCH_ROWS = 10_000
# The years 1 and 9999, between which Python can show a timestamp in any zone.
EARLIEST_SECONDS, LATEST_SECONDS = -62_135_424_000, 253_402_128_000


def locate_command(given: Mapping[str, str]) -> list[str]:
    """A misspelt option is refused, since ignoring it would give other rows than were meant."""
    options = {name.lower(): value for name, value in given.items()}
    if unknown := options.keys() - {name.lower() for name in [*OPTIONS, IGNORED_OPTION]}:
        known = ", ".join(OPTIONS[1:])
        raise PackfsError(f"unknown option '{min(unknown)}'; the options are {known}")
    if not options.get("path"):
        raise PackfsError("name one store, as in load('s3://bucket/prefix')")
    if options.get(IGNORED_OPTION.lower(), "true").lower() != "true":
        raise PackfsError(f"{IGNORED_OPTION} can only be true")
    command = ["locate"]
    flags = {"asof": "--as-of", "since": "--since"}
    flags |= {"pathglobfilter": "--include", "exclude": "--exclude"}
    for name, flag in flags.items():
        if name in options:
            command += [flag, options[name]]
    temporary = options.get("excludetemporary", "false").lower()
    if temporary not in ("true", "false"):
        raise PackfsError("excludeTemporary is true or false")
    if temporary == "true":
        command.append("--exclude-temporary")
    return [*command, "--", options["path"].removeprefix("file://"), options.get("under") or "."]


def batches(files: list[FileLine]) -> Iterator[list[FileLine]]:
    batch: list[FileLine] = []
    size = 0
    for file in files:
        if batch and (size + file["size"] > BATCH_BYTES or len(batch) == BATCH_ROWS):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file["size"]
    if batch:
        yield batch


def microseconds(file: FileLine) -> int:
    seconds = max(EARLIEST_SECONDS, min(file["mtime"], LATEST_SECONDS))
    return seconds * 1_000_000 + file["mtime_nanos"] // 1000


def attributes(files: list[FileLine]) -> dict[str, pyarrow.Array]:
    """All columns but `content`."""
    return {
        "path": pyarrow.array(map(path_of, files), pyarrow.string()),
        "modificationTime": pyarrow.array(map(microseconds, files), pyarrow.timestamp("us", "UTC")),
        "length": pyarrow.array([file["size"] for file in files], pyarrow.int64()),
    }


class Choice:
    """The files that the options choose. Making one checks the options."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.command = locate_command(options)
        self.store = self.command[-2]
        self._period = period_of(options)

    def tasks(self) -> list[Task]:
        return plan(packfs(self.command), lambda file: microseconds(file) in self._period)


class PackfsReader(DataSourceReader):
    """It has no pushFilters: Spark 4.1 reuses pruned partitions for unfiltered queries."""

    def __init__(self, choice: Choice, columns: list[str]) -> None:
        self._choice = choice
        self._columns = columns

    def partitions(self) -> Sequence[InputPartition]:
        tasks = self._choice.tasks()
        login = Login()
        if "content" in self._columns:
            login = log_in(tasks[0].store["store"]).with_key_of(self._choice.store)
        return [InputPartition((task, login)) for task in tasks]

    def read(self, partition: InputPartition) -> Iterator[pyarrow.RecordBatch]:
        task: Task
        task, login = partition.value
        files = task.files()
        contents: Iterator[bytes] = iter(())
        if "content" in self._columns:
            contents = read_files(
                open_objects(task.store, login), task.containers, files, login.key
            )
        for batch in batches(files):
            columns = attributes(batch)
            columns["content"] = pyarrow.array(list(islice(contents, len(batch))), pyarrow.binary())
            yield pyarrow.RecordBatch.from_pydict({name: columns[name] for name in self._columns})


class PackfsDataSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "packfs"

    def schema(self) -> StructType:
        Choice(self.options)
        return SCHEMA

    def reader(self, schema: StructType) -> PackfsReader:
        for column in schema:
            if column.name not in SCHEMA.names or column.dataType != SCHEMA[column.name].dataType:
                raise PackfsError(f"a schema must be a part of {SCHEMA.simpleString()}")
        return PackfsReader(Choice(self.options), schema.names)

    def writer(self, schema: StructType, overwrite: bool) -> PackfsWriter:
        return PackfsWriter(self.options, schema, overwrite)
