"""What the driver fetches for executors: delegation tokens, and the key of an encrypted store.

On the driver:      login = log_in(source, url).with_key_of(store)
On an executor:     open_objects(line, login), or subprocess.run(..., env=login.environment())
"""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from .program import PackfsError, packfs

TOKEN, TOKEN_FILE = "PACKFS_HDFS_TOKEN", "PACKFS_HDFS_TOKEN_FILE"


def read_secret(file: str) -> str:
    try:
        secret = Path(file).expanduser().read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise PackfsError(f"cannot read {file}: {error.strerror}") from None
    if not secret:
        raise PackfsError(f"{file} is empty")
    return secret


@dataclass(frozen=True)
class Login:
    """It can be pickled into a task, and prints no secret."""

    # Lines of HOST:PORT=TOKEN, so that each cluster is shown only its own token.
    tokens: str = field(default="", repr=False)
    key: str = field(default="", repr=False)

    def with_key_of(self, store: str) -> "Login":
        """The driver must be able to open the store."""
        target = ["--", store.removeprefix("file://")]
        if not json.loads(b"".join(packfs(["key", "list", "--json", *target])))["encrypted"]:
            return self
        return replace(self, key=b"".join(packfs(["key", "export", *target])).decode().strip())

    def environment(self) -> dict[str, str]:
        """All variables of this process, and the secrets."""
        secrets = {TOKEN: self.tokens, "PACKFS_IDENTITY": self.key}
        return dict(os.environ) | {name: value for name, value in secrets.items() if value}

    def token_for(self, servers: Collection[str]) -> str:
        """The one that packfs would choose in that environment, if any."""
        text = self.tokens or os.environ.get(TOKEN, "").strip()
        if not text and (file := os.environ.get(TOKEN_FILE)):
            text = read_secret(file)
        if ":" not in text:
            return text
        chosen = ""
        for word in text.split():
            server, _, token = word.partition("=")
            if server.lower() in servers:
                chosen = token
        return chosen


def log_in(*places: str) -> Login:
    """Has a token for each place on an HDFS that asks for Kerberos. Raises PackfsError.

    Other places are passed over, and so are all if the driver was itself given a token.
    """
    if os.environ.get(TOKEN, "").strip() or os.environ.get(TOKEN_FILE):
        return Login()
    urls = [url for url in places if url.lower().startswith(("webhdfs://", "swebhdfs://"))]
    return Login("".join(line.decode() for url in urls for line in packfs(["token", url])))
