"""Runs in Spark's Python: one session with real executors, and a query for each line of input."""

import json
import os
import sys

import pyspark_packfs
from pyspark.sql import SparkSession

replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
spark = (
    SparkSession.builder.master("local-cluster[2,1,1024]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    .config("spark.task.maxFailures", "2")
    .getOrCreate()
)
COLUMNS = {
    "modificationTime": "unix_micros(modificationTime)",
    "content": "sha2(content, 256)",
}
sessions = []


def load(store, options, schema, source):
    reader = spark.read.format(source).options(**options)
    frame = (reader.schema(schema) if schema else reader).load(store)
    return frame.dtypes, frame.selectExpr(*(COLUMNS.get(name, name) for name in frame.columns))


def select(sql, read=None):
    """The view `files` is one DataFrame, until `read` gives the arguments for another."""
    if read:
        # The first is in the active session, and the others each in one beside it.
        session = spark.newSession() if sessions else spark
        pyspark_packfs.read(session, **read).createOrReplaceTempView("files")
        sessions.append(session)
    return sessions[-1].table("files").dtypes, sessions[-1].sql(sql)


def pack(pack):
    return pyspark_packfs.pack(spark, **pack)


def write(rows, store, mode="append", options=None):
    spark.sql(rows).write.format("packfs").mode(mode).options(**options or {}).save(store)
    return {}


for line in sys.stdin:
    try:
        # An empty request runs the last query again, as it was planned.
        request = json.loads(line)
        if "pack" in request or "rows" in request:
            reply = (pack if "pack" in request else write)(**request)
        else:
            if request:
                columns, query = (select if "sql" in request else load)(**request)
            tasks = query.rdd.getNumPartitions
            reply = {"columns": columns, "rows": query.collect(), "tasks": tasks()}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), file=replies, flush=True)
spark.stop()
