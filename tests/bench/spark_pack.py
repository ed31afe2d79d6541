"""The part of jobs.py that runs in Spark's Python. Arguments: EXECUTORS FILES SOURCE STORES."""

import json
import sys
import time
from collections.abc import Callable

import pyspark_packfs
from pyspark.sql import SparkSession

TASKS = 4
# About 1 KB that compresses to a third.
CONTENT = "repeat(concat(sha2(string(id), 512), sha2(string(-id), 512), ' event '), 4)"


def main() -> None:
    executors, files, source, stores = sys.argv[1:]
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,1024]")
    for shown in "spark.ui.enabled", "spark.ui.showConsoleProgress":
        builder.config(shown, "false")
    spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()

    def pack(store: str) -> int:
        share = int(files) // TASKS
        return pyspark_packfs.pack(spark, source, store, files_per_task=share)["created"]

    def write(store: str) -> int:
        rows = spark.range(0, 10 * int(files), 1, TASKS)
        rows = rows.selectExpr("concat(id div 1000, '/', id) as path", f"{CONTENT} as content")
        rows.write.format("packfs").mode("append").save(store)
        return 10 * int(files)

    rates = {}
    works: list[Callable[[str], int]] = [pack, write]
    for work in works:
        rounds = []
        for repeat in range(3):
            start = time.monotonic()
            count = work(f"{stores}/{work.__name__}-{repeat}")
            rounds.append(count / (time.monotonic() - start))
        print(work.__name__, rounds, file=sys.stderr)
        # The early rounds warm the JVMs and the Python workers.
        rates[work.__name__] = max(rounds)
    spark.stop()
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
