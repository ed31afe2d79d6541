"""A random writer that remembers every state that its directory passes through."""

import os
import random
import threading

from trees import read_files, sync

PAGE = 4096


class Load:
    """Each step is one request to the daemon, so a crash leaves it whole or absent."""

    def __init__(self, directory, seed):
        self.directory = directory
        self.rng = random.Random(seed)
        self.states = [{}]
        for name in "abc":
            (directory / name).mkdir(parents=True)

    def start(self):
        """Works until a call fails. Then the last state is one that may not have been reached."""
        self.synced = 0
        self.powered = True
        self.error = None
        self.thread = threading.Thread(target=self._work, daemon=True)
        self.thread.start()

    def join(self):
        self.thread.join()
        assert isinstance(self.error, OSError), self.error

    def verify(self, only_synced):
        found = read_files(self.directory)
        allowed = self.states[self.synced :] if only_synced else self.states[-2:]
        if found not in allowed:
            where = "an older state" if found in self.states else "a state that it never had"
            last = self.states[-1]
            names = [name for name in found | last if found.get(name) != last.get(name)]
            raise AssertionError(f"{self.directory} is in {where}; differing: {names[:5]}")
        self.states = [found]

    def _work(self):
        try:
            while True:
                self._step(dict(self.states[-1]))
        except Exception as error:
            self.error = error

    def _pick(self):
        # Skewed, so that some files stay untouched through many seals and repacks.
        return f"{self.rng.choice('abc')}/{int(self.rng.expovariate(0.3))}"

    def _step(self, state):
        name, other, choice = self._pick(), self._pick(), self.rng.random()
        path = self.directory / name
        if choice < 0.02:
            self.states.append(state)
            sync(self.directory)
            # ext4 itself can report success for a sync that its shutdown cut short.
            if self.powered:
                self.synced = len(self.states) - 1
        elif name not in state:
            self.states.append(state | {name: b""})
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))
        elif choice < 0.07:
            del state[name]
            self.states.append(state)
            path.unlink()
        elif choice < 0.17:
            state[other] = state.pop(name)
            self.states.append(state)
            path.rename(self.directory / other)
        elif choice < 0.25:
            size = self.rng.randrange(10 * PAGE)
            self.states.append(state | {name: state[name][:size].ljust(size, b"\0")})
            os.truncate(path, size)
        else:
            # The kernel splits a write that starts inside a page.
            offset = self.rng.randrange(8) * PAGE
            data = self.rng.randbytes(self.rng.randint(1, 8 * PAGE))
            old = state[name].ljust(offset, b"\0")
            self.states.append(state | {name: old[:offset] + data + old[offset + len(data) :]})
            with open(path, "r+b", buffering=0) as file:
                assert os.pwrite(file.fileno(), data, offset) == len(data)
