"""Keys that the real age program makes and uses."""

import subprocess

from commands import run


class Key:
    def __init__(self, file):
        run("age-keygen", "-o", file)
        self.file = file
        self.recipient = run("age-keygen", "-y", file).stdout.strip()
        self.flags = "--identity", file


def decrypt(identity_file, data):
    command = ["age", "--decrypt", "--identity", identity_file]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout
