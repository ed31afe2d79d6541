"""Single calls on a remote store, through tests/packer/objects/remote/store_client.cpp."""

import os
import select
import subprocess

from commands import PACKFS, TIMEOUT_SECONDS


class StoreClient:
    """It has only the variables in `env`."""

    def __init__(self, url, env, patience=20):
        self._process = subprocess.Popen(
            [PACKFS.parent / "tests/store_client", url, str(patience)],
            env={"PATH": os.environ["PATH"]} | {name: str(value) for name, value in env.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, line, code=0):
        """The result, or the message of an error that must have this code unless it is None."""
        print(line, file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], TIMEOUT_SECONDS)[0], "no answer"
        got, _, text = self._process.stdout.readline().partition(" ")
        assert code is None or got == str(code), text
        return text.strip()

    def close(self):
        """As a crash would."""
        self._process.kill()
        self._process.communicate()
