"""Packing loose files on HDFS or S3 with all of a cluster."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise

from pyspark import SparkContext, StorageLevel
from pyspark.sql import SparkSession

from .job import Job, Report
from .login import Login
from .program import packfs

SAMPLES_IN_TASK = 16  # as many as `packfs survey` draws
FOLDERS_AT_ONCE = 10_000
# What lies deeper is packed all the same, but not shared out.
MOST_LEVELS = 32

# "folder" or "sample", and a path in hexadecimal, which sorts as its bytes do.
Finding = tuple[str, str]


def survey(words: list[str], login: Login, folders: Iterable[str] = ()) -> Iterator[Finding]:
    given = [f"{folder}\n".encode() for folder in folders]
    for line in packfs(["survey", *words], given, login.environment()):
        kind, path = line.decode().split()
        yield kind, path


def survey_folders(words: list[str], login: Login, folders: Iterable[str]) -> Iterator[Finding]:
    rest = iter(folders)
    while some := list(islice(rest, FOLDERS_AT_ONCE)):
        yield from survey(["--folders", *words], login, some)


def summarize(findings: Iterable[Finding]) -> Iterator[tuple[list[str], int]]:
    samples, folders = [], 0
    for kind, path in findings:
        if kind == "sample":
            samples.append(path)
        else:
            folders += 1
    yield samples, folders


def find_cuts(context: SparkContext, words: list[str], login: Login) -> list[str]:
    """Lists a level of the tree at a time. The folders stay on the executors."""
    samples: list[str] = []
    findings = context.parallelize([0], 1).flatMap(lambda _: survey(words, login))
    kept = []
    try:
        for _ in range(MOST_LEVELS):
            kept.append(findings.persist(StorageLevel.DISK_ONLY))
            summaries = findings.mapPartitions(summarize).collect()
            samples += [sample for some, _ in summaries for sample in some]
            if not (count := sum(folders for _, folders in summaries)):
                break
            findings = (
                findings.filter(lambda finding: finding[0] == "folder")
                .map(lambda finding: (finding[1], None))
                .partitionBy(min(count, context.defaultParallelism))
                .keys()
                .mapPartitions(partial(survey_folders, words, login))
            )
    finally:
        for level in kept:
            level.unpersist()
    return sorted(set(sorted(samples)[SAMPLES_IN_TASK - 1 :: SAMPLES_IN_TASK]))


def flags_for(name: str, values: str | Sequence[str]) -> list[str]:
    """Without empty values, which would take the next word for theirs."""
    each = [values] if isinstance(values, str) else values
    return [f"--{name}={value}" for value in each if value]


def pack(
    spark: SparkSession,
    source: str,
    store: str | os.PathLike[str],
    *,
    into: str = "",
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    existing: str = "replace",
    archive: bool = False,
    as_directory: bool = False,
    keep_going: bool = False,
    files_per_task: int = 50_000,
) -> Report:
    """Adds the files below the URL `source` to `store` with one commit.

    If it raises anything but PendingCommit, it has added none.
    """
    context = spark.sparkContext
    flags = flags_for("into", into) + flags_for("existing", existing)
    flags += ["--archive"] * archive + ["--keep-going"] * keep_going
    survey_words = [f"--files={files_per_task}", *["--as-directory"] * as_directory, "--", source]
    task_flags = flags_for("include", include) + flags_for("exclude", exclude)
    task_flags.append(f"--threads={context.getConf().get('spark.task.cpus', '1')}")
    # With no folders this only examines the source, so a mistake makes no store.
    list(survey(["--folders", *survey_words], Login()))

    job = Job.begin(os.fspath(store), flags, source)
    try:
        # The ranges meet, so each file is in one, whatever the survey saw.
        ranges = list(pairwise(["", *find_cuts(context, survey_words, job.login), ""]))
        shares = [flags_for("after", after) + flags_for("until", until) for after, until in ranges]
        tasks = context.parallelize(shares, len(shares))
        return job.commit(
            tasks.map(lambda share: job.run_task(source, share + task_flags)).collect()
        )
    except BaseException:
        job.abort()
        raise
