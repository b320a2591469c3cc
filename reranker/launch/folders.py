"""Where engines are installed, and where the kept one has its indices."""

import os
import sys
from pathlib import Path

import platformdirs

# OpenSearch refuses to run as root, and the user that it runs as cannot enter root's home.
AS_ROOT = sys.platform != "win32" and os.geteuid() == 0


def cache_folder() -> Path:
    default = "/var/cache/reranker" if AS_ROOT else platformdirs.user_cache_dir("reranker")
    return Path(os.environ.get("RERANKER_CACHE_DIR") or default).absolute()


def state_folder() -> Path:
    default = "/var/lib/reranker" if AS_ROOT else platformdirs.user_state_dir("reranker")
    return Path(os.environ.get("RERANKER_STATE_DIR") or default).absolute()


def make_folder(folder: Path) -> None:
    """Make a folder that no other user can enter, but for the one that root's engine runs as."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o711 if AS_ROOT else 0o700)
