"""A DataFrame that reads only the containers which a query needs.

A Python data source is not told which columns are selected, and cannot safely be told the filters.
So `content` is a function of a listing: Spark applies filters first, and drops it if it is unused.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from uuid import uuid4
from weakref import WeakKeyDictionary

import pyarrow
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import BinaryType

from .listing import ListingSource, contents_at, listing_schema
from .login import log_in
from .program import PackfsError, packfs
from .source import Choice

formats: WeakKeyDictionary[SparkSession, str] = WeakKeyDictionary()


def listing_format(spark: SparkSession) -> str:
    """Each session needs its own name, since Spark refuses one that the active session has."""
    if spark not in formats:
        name = f"packfs_listing_{uuid4().hex[:8]}"

        class NamedSource(ListingSource):
            @classmethod
            def name(cls) -> str:
                return name

        spark.dataSource.register(NamedSource)
        # Some steps, such as planning an RDD, look for it in the active session instead.
        if active := SparkSession.getActiveSession():
            with suppress(AnalysisException):  # it is the same session
                active.dataSource.register(NamedSource)
        formats[spark] = name
    return formats[spark]


def url_of(store: str, choice: Choice) -> str:
    """A directory may be a mount of a remote store, or the state of one."""
    if "://" in store.removeprefix("file://"):
        return store
    url: str = json.loads(next(packfs(choice.command)))["store"]
    return url


def read(
    spark: SparkSession,
    store: str | os.PathLike[str],
    partitions: Sequence[str] = (),
    **options: object,
) -> DataFrame:
    """The rows of spark.read.format("packfs").options(**options).load(store).

    Each of `partitions` adds a column with the VALUE of the directory NAME=VALUE on a file's path.
    """
    if not hasattr(functions, "arrow_udf"):
        raise PackfsError("pyspark_packfs.read needs Spark 4.1")
    schema = listing_schema([partitions] if isinstance(partitions, str) else partitions)
    if len({name.lower() for name in schema.names}) < len(schema):
        raise PackfsError(f"partitions must not repeat a column's name: {', '.join(schema.names)}")
    given = {"timezone": str(spark.conf.get("spark.sql.session.timeZone"))}
    given |= {name.lower(): str(value) for name, value in options.items() if value is not None}
    given["path"] = os.fspath(store)
    # Secrets travel in the function, so that no column or plan shows them.
    login = log_in(url_of(given["path"], Choice(given))).with_key_of(given["path"])

    def packfs_content(locations: Iterator[pyarrow.Array]) -> Iterator[pyarrow.Array]:
        return contents_at(locations, login)

    listing = spark.read.format(listing_format(spark)).schema(schema).options(**given).load()
    content = functions.arrow_udf(packfs_content, BinaryType())
    return listing.withColumn("content", content("content"))
