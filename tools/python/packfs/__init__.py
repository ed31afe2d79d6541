"""Reading and writing a packfs store without a mount. See docs/library.md."""

from .native import VERSION as __version__
from .store import Change, Status, Store, open

__all__ = ["Change", "Status", "Store", "__version__", "open"]
