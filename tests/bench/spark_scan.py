"""The part of remote.py that runs in Spark's Python. Arguments: FILES REPEATS STORE LOOSE."""

import json
import sys
import time

from pyspark.sql import SparkSession

# Tied to each file's name, so that bytes under the wrong name change it.
CHECKSUM = "sum(crc32(concat(cast(substring_index(path, '/', -2) as binary), content)))"


def main() -> None:
    files, repeats, store, loose = sys.argv[1:]
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "4g")
    for shown in "spark.ui.enabled", "spark.ui.showConsoleProgress":
        builder.config(shown, "false")
    spark = builder.getOrCreate()
    runs: dict[str, list[dict[str, float]]] = {"packfs": [], "binaryFile": []}
    totals = set()
    # The first round only warms the JVM, the Python workers and the page cache.
    for repeat in range(int(repeats) + 1):
        for source, path in ("packfs", store), ("binaryFile", loose):
            start = time.monotonic()
            frame = spark.read.format(source).option("recursiveFileLookup", "true").load(path)
            (total,) = frame.selectExpr("count(*)", "sum(length)", CHECKSUM).collect()
            seconds = time.monotonic() - start
            print(f"round {repeat}: {source} {seconds:.1f} s, {tuple(total)}", file=sys.stderr)
            totals.add(tuple(total))
            if len(totals) != 1 or total[0] != int(files):
                raise RuntimeError(f"the scans disagree, or miss files: {totals}")
            if repeat > 0:
                runs[source].append({"seconds": seconds})
    spark.stop()
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
