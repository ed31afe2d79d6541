"""Delegation tokens, which the driver fetches with its Kerberos ticket for executors that have none.

On the driver:      login = log_in(source, store)
On an executor:     open_objects(line, login), or subprocess.run(..., env=login.environment())
"""

import os
from dataclasses import dataclass, field

from .locations import locate

TOKENS_VARIABLE = "PACKFS_HDFS_TOKENS"


@dataclass(frozen=True)
class Login:
    """It can be pickled into a task, and prints no secret."""

    # The words HOST:PORT=TOKEN, so that each cluster is shown only its own token.
    tokens: tuple[str, ...] = field(default=(), repr=False)

    def environment(self) -> dict[str, str]:
        """All variables of this process, and the tokens."""
        words = [*self.tokens, *os.environ.get(TOKENS_VARIABLE, "").split()]
        return {**os.environ, TOKENS_VARIABLE: " ".join(words)}


def log_in(*places: str) -> Login:
    """Has a token for each place on an HDFS that asks for Kerberos. Raises PackfsError.

    Other places are passed over, and so are all if the driver was itself given a token.
    """
    urls = [url for url in places if url.lower().startswith(("webhdfs://", "swebhdfs://"))]
    given = "PACKFS_HDFS_TOKEN", "PACKFS_HDFS_TOKEN_FILE", TOKENS_VARIABLE
    if not urls or any(os.environ.get(name, "").strip() for name in given):
        return Login()
    lines = locate([os.environ.get("PACKFS") or "packfs", "token", "--", *urls])
    return Login(tuple(b"".join(lines).decode().split()))
