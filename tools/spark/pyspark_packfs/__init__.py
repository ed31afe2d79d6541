"""spark.read.format("packfs"). Spark finds it by this package's name and by `DefaultSource`."""

from .job import PendingCommit
from .packing import pack
from .program import PackfsError
from .reading import read
from .source import PackfsDataSource

DefaultSource = PackfsDataSource

__all__ = ["DefaultSource", "PackfsDataSource", "PackfsError", "PendingCommit", "pack", "read"]
