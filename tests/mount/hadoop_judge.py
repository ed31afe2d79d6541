"""Reads a HAR and SequenceFiles with Hadoop and Spark, in one JVM. Runs in Spark's Python.

Usage: hadoop_judge.py HAR SEQUENCE_FOLDER ONE_SEQUENCE_FILE REPORT
"""

import hashlib
import json
import sys
from pathlib import Path

from pyspark import SparkConf, SparkContext


def row(name, data):
    return name, (hashlib.sha256(data).hexdigest(), len(data))


def read_har(context, url):
    java = context._jvm
    top = java.org.apache.hadoop.fs.Path(url)
    filesystem = top.getFileSystem(context._jsc.hadoopConfiguration())
    read_all = java.org.apache.commons.io.IOUtils.toByteArray
    files, times, folders = [], {}, [("", top)]
    for prefix, folder in folders:
        for status in filesystem.listStatus(folder):
            path = status.getPath()
            name = prefix + path.getName()
            if status.isDirectory():
                folders.append((f"{name}/", path))
                continue
            stream = filesystem.open(path)
            files.append(row(name, read_all(stream)))
            stream.close()
            times[name] = status.getModificationTime()
    return {"files": files, "times": times, "folders": [prefix for prefix, _ in folders]}


def read_tasks(context, path, splits):
    records = context.sequenceFile(f"file://{path}", minSplits=splits)
    return records.map(lambda record: row(*record)).glom().collect()


def main(har, folder, one_file, report):
    settings = SparkConf().setMaster("local[2]").set("spark.ui.enabled", "false")
    with SparkContext(appName="judge", conf=settings) as context:
        found = {
            "har": read_har(context, f"har://{har}"),
            "folder": read_tasks(context, folder, 1),
            "one_file": read_tasks(context, one_file, 4),
        }
    Path(report).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
