"""The life of a job (docs/cluster.md): `begin` and `commit` on the driver, tasks on executors."""

import json
import tempfile
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from .login import Login, log_in
from .program import PackfsError, packfs

# How long the driver waits for a store that another writer has, at the start and at the end.
WAIT_TO_BEGIN, WAIT_TO_END = "--wait=1m", "--wait=30m"
TRIES_TO_SEND = 15


class PendingCommit(PackfsError):
    """The job cannot fail any more, but the store's server does not have its commit yet."""


class Report(TypedDict, total=False):
    commit: int
    created: int
    replaced: int
    updated: int
    unchanged: int
    skipped: int
    bytes: int
    failed: int
    failures: str
    pending: bool


@dataclass(frozen=True)
class Job:
    """It can be pickled into a task."""

    id: str
    store: str
    login: Login

    @staticmethod
    def begin(store: str, flags: list[str], source: str = "") -> "Job":
        store = store.removeprefix("file://")
        words = ["job", "--json", WAIT_TO_BEGIN, *flags, "--", "begin", store]
        begun = json.loads(b"".join(packfs(words)))
        try:
            login = log_in(source, begun["store"]).with_key_of(store)
            return Job(begun["job"], begun["store"], login)
        except BaseException:
            Job(begun["job"], begun["store"], Login()).abort()
            raise

    def run_task(
        self, source: str, flags: list[str], tar: Iterable[bytes | memoryview] = ()
    ) -> bytes:
        """Returns the receipt. An attempt whose receipt is dropped adds nothing to the store."""
        with tempfile.TemporaryDirectory(prefix="packfs-task-") as state:
            environment = self.login.environment() | {"PACKFS_STATE": state}
            words = ["task", *flags, "--", source, self.store, self.id]
            [receipt] = packfs(words, tar, environment)
        return receipt

    def commit(self, receipts: Sequence[bytes]) -> Report:
        words = ["job", "--json", WAIT_TO_END, f"--tasks={len(receipts)}"]
        lines: list[bytes] = []
        try:
            lines.extend(packfs([*words, "--", "commit", self.store, self.id], receipts))
        except PackfsError as error:
            # It reports only once the commit is made.
            if not lines:
                raise
            warnings.warn(f"the job is committed, but: {error}", stacklevel=3)
        report: Report = json.loads(b"".join(lines))
        if report.pop("pending"):
            self._send()
        return report

    def _send(self) -> None:
        for tries_left in reversed(range(TRIES_TO_SEND)):
            try:
                list(packfs(["flush", "--", self.store]))
                return
            except PackfsError as error:
                if not tries_left:
                    raise PendingCommit(
                        "the job is committed on the driver, so do not run it again; its files "
                        f"appear once 'packfs flush {self.store}' succeeds there: {error}"
                    ) from None
                time.sleep(2)

    def abort(self) -> None:
        """It never raises, as that would hide why the job has failed."""
        try:
            list(packfs(["job", "--", "abort", self.store, self.id]))
        except PackfsError as error:
            warnings.warn(f"the job {self.id} has left objects behind: {error}", stacklevel=3)
