"""df.write.format("packfs"): each partition goes to `packfs task` as a tar."""

import os
import re
import tarfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from .job import Job
from .program import PackfsError

COLUMN_TYPES = {
    "path": ("string", "binary"),
    "content": ("binary", "string"),
    "modificationTime": ("timestamp",),
    "length": ("bigint", "int"),  # it is not needed, but the rows that are read have it
}
BLOCK_BYTES = 512


def check_columns(schema: StructType) -> None:
    """Another column is refused, since its values would be lost."""
    for column in schema:
        if column.dataType.simpleString() not in COLUMN_TYPES.get(column.name, ()):
            raise PackfsError(
                f"cannot store the column {column.simpleString()}; select path (string), content "
                "(binary or string) and, if you like, modificationTime (timestamp)"
            )
    if not {"path", "content"} <= set(schema.names) or len(set(schema.names)) < len(schema):
        raise PackfsError("the rows must have the columns path and content, once each")


def begin_flags(options: Mapping[str, str]) -> list[str]:
    if unknown := options.keys() - {"path", "into", "existing", "archive"}:
        raise PackfsError(
            f"unknown option '{min(unknown)}'; those for writing are into, existing and archive"
        )
    archive = options.get("archive", "false").lower()
    if archive not in ("true", "false"):
        raise PackfsError("archive is true or false")
    flags = [
        f"--existing={options.get('existing') or 'fail'}",
        f"--into={options.get('into') or '.'}",
    ]
    return flags + ["--archive"] * (archive == "true")


def name_in_tar(path: bytes | None) -> str:
    """A leading slash is dropped. Nothing else is mended, since two paths might become one."""
    if path is None:
        raise PackfsError("a row has no path")
    name = path.decode(errors="surrogateescape")
    if re.match(r"(file|hdfs|dbfs):/|[a-z][a-z0-9+.-]*://", name):
        raise PackfsError(f"the path {name!r} is a URL; cut off all but the path that you want")
    if "\0" in name or {"", ".", ".."} & set(name.removeprefix("/").split("/")):
        raise PackfsError(f"the path {name!r} has a NUL, or a name that is empty, '.' or '..'")
    return name.removeprefix("/")


def tar_of(batches: Iterator[pyarrow.RecordBatch]) -> Iterator[bytes]:
    member = tarfile.TarInfo()
    member.uid, member.gid = os.geteuid(), os.getegid()
    for batch in batches:
        paths, contents = (batch[name].cast(pyarrow.large_binary()) for name in ("path", "content"))
        times: list[int | None] = [None] * len(batch)
        if "modificationTime" in batch.schema.names:
            times = batch["modificationTime"].cast(pyarrow.int64()).to_pylist()
        now = time.time_ns() // 1000
        for path, content, micros in zip(
            paths.to_pylist(), contents.to_pylist(), times, strict=True
        ):
            member.name = name_in_tar(path)
            if content is None:
                raise PackfsError(f"the content of {member.name!r} is null")
            member.size = len(content)
            micros = now if micros is None else micros
            seconds, fraction = divmod(abs(micros), 1_000_000)
            member.pax_headers = {"mtime": f"{'-' * (micros < 0)}{seconds}.{fraction:06}"}
            yield member.tobuf(tarfile.PAX_FORMAT, "utf-8")
            yield content
            yield bytes(-len(content) % BLOCK_BYTES)
    yield bytes(2 * BLOCK_BYTES)


@dataclass
class Receipt(WriterCommitMessage):
    line: bytes


class PackfsWriter(DataSourceArrowWriter):
    """Making one begins the job. Spark commits one attempt of each partition."""

    def __init__(self, given: Mapping[str, str], schema: StructType, overwrite: bool) -> None:
        options = {name.lower(): value for name, value in given.items()}
        if overwrite:
            raise PackfsError(
                "packfs never empties a store; use mode('append') and the option 'existing'"
            )
        if not options.get("path"):
            raise PackfsError("name one store, as in save('s3://bucket/prefix')")
        check_columns(schema)
        self._job = Job.begin(options["path"], begin_flags(options))

    def write(self, iterator: Iterator[pyarrow.RecordBatch]) -> Receipt:
        return Receipt(self._job.run_task("-", [], tar_of(iterator)))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        receipts = [message.line for message in messages if isinstance(message, Receipt)]
        if len(receipts) < len(messages):
            raise PackfsError("a task has given no receipt")
        self._job.commit(receipts)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self._job.abort()
