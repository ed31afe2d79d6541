"""spark.read.format("packfs"). Spark finds it by this package's name and by `DefaultSource`."""

from .locations import PackfsError
from .reading import read
from .source import PackfsDataSource

DefaultSource = PackfsDataSource

__all__ = ["DefaultSource", "PackfsDataSource", "PackfsError", "read"]
