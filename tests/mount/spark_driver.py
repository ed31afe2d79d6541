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
    .config("spark.task.maxFailures", "1")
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


for line in sys.stdin:
    try:
        # An empty request runs the last query again, as it was planned.
        if request := json.loads(line):
            columns, query = (select if "sql" in request else load)(**request)
        reply = {"columns": columns, "rows": query.collect(), "tasks": query.rdd.getNumPartitions()}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), file=replies, flush=True)
spark.stop()
