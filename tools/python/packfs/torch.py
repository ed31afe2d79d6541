"""A store's files for PyTorch's DataLoader."""

from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from .native import Patterns, StrPath
from .store import Store


class Dataset(IterableDataset[Any]):  # type: ignore[misc]
    """Gives (path, bytes), or what `transform` makes of those two, for each file of a scan.

    The loader's workers and the ranks of torch.distributed share the files out, so that an epoch
    has each once. Open `store` at the same `as_of` on every rank.
    """

    def __init__(
        self,
        store: Store | StrPath,
        path: StrPath = "",
        *,
        glob: Patterns = None,
        exclude: Patterns = None,
        shuffle: int | None = None,
        window: int | None = None,
        transform: Callable[[str, bytes], Any] | None = None,
        shard: tuple[int, int] | None = None,
    ) -> None:
        if isinstance(shuffle, bool):
            raise TypeError("shuffle is a seed, such as 7, or None for the stored order")
        # Its own, so that all workers see one state, whatever becomes of the caller's.
        self._store = store.frozen() if isinstance(store, Store) else Store(store)
        self._store.stat(path)
        self._path, self._seed, self._transform = path, shuffle, transform
        self._options: dict[str, Any] = {"glob": glob, "exclude": exclude, "window": window}
        if (
            shard is None
            and torch.distributed.is_available()
            and torch.distributed.is_initialized()
        ):
            shard = torch.distributed.get_rank(), torch.distributed.get_world_size()
        self._shard = shard or (0, 1)
        # Shared, so that it reaches persistent workers.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Each epoch has a shuffle of its own."""
        self._epoch.fill_(epoch)

    def __iter__(self) -> Iterator[Any]:
        which, shards = self._shard
        if worker := get_worker_info():
            which, shards = which + shards * worker.id, shards * worker.num_workers
        seed = None if self._seed is None else self._seed + (int(self._epoch) << 32)
        files = self._store.scan(self._path, shuffle=seed, shard=(which, shards), **self._options)
        return starmap(self._transform, files) if self._transform else files
