"""Running the packfs program."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

MOST_MESSAGE_BYTES = 4000


class PackfsError(Exception):
    """Its message holds no credential."""


def packfs(
    words: list[str],
    given: Iterable[bytes | memoryview] = (),
    environment: Mapping[str, str] | None = None,
) -> Iterator[bytes]:
    """The lines that it prints once it has read `given`. Raises at the end if it failed."""
    program = os.environ.get("PACKFS") or "packfs"
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                [program, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
            )
        except OSError as error:
            raise PackfsError(
                f"cannot run {program}: {error.strerror}; install packfs on this machine, "
                "or give its path in the variable PACKFS"
            ) from None
        assert process.stdin and process.stdout
        with process:
            with suppress(BrokenPipeError), process.stdin:
                try:
                    process.stdin.writelines(given)
                except BrokenPipeError:
                    raise  # it has stopped reading, and will say why
                except BaseException:
                    process.kill()  # or it would take the part that it has for the whole
                    raise
            yield from (line for line in process.stdout if line.endswith(b"\n"))
        if process.returncode != 0:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - MOST_MESSAGE_BYTES))
            message = errors.read().decode(errors="replace").strip()
            raise PackfsError(message or f"packfs ended with status {process.returncode}")
