"""What the rows of batch.py share."""

import argparse
import json
import shutil
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from report import Figures
from subjects import ZSTD_LEVEL, client, require, run

MKSQUASHFS = f"mksquashfs, zstd level {ZSTD_LEVEL}"


class Line(NamedTuple):
    what: str
    figures: Figures  # of "packfs", and perhaps of "release" and of the peer
    peer: str = ""


@dataclass(frozen=True)
class Setup:
    options: argparse.Namespace
    programs: dict[str, Path]  # "packfs", and perhaps "release"
    work: Path

    def events(self, data: str, files: int, per_directory: int = 1000) -> Path:
        """A plain tree, which is made once."""
        tree = self.work / f"{data}-{files}-{per_directory}"
        if not tree.exists():
            client("create", tree, data=data, files=files, per_directory=per_directory)
            run("sync", "--file-system", tree)
        return tree

    def unused(self, name: str) -> Path:
        """A path with nothing at it."""
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def medians(self, names: Iterable[str], measure: Callable[[str], float]) -> Figures:
        """They take turns, so that a slow spell of the machine does not fall on one alone."""
        runs: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(self.options.repeats):
            for name, values in runs.items():
                values.append(measure(name))
        return {name: statistics.median(values) for name, values in runs.items()}

    def import_tree(self, name: str, tree: Path, store: Path, files: int) -> None:
        report = json.loads(run(self.programs[name], "import", tree, store, "--json"))
        require(report["created"] >= files and report["failed"] == 0, "every file to be imported")
