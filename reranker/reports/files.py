"""Saving files so that a failure leaves the earlier ones whole."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from reranker.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be saved to, before any work is spent on its contents."""
    try:
        target = path.resolve()
        if not target.parent.is_dir():
            raise InputError(f"Cannot save {path}: there is no folder {path.parent}. Create it.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot save {path}: it is a folder or a device. Name a file.")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot save {path}: {error}.") from error
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot save {path}: its folder is not writable. Choose another.")


def write_atomically(path: Path, text: str) -> None:
    write_all_atomically({path: text})


def write_all_atomically(files: Mapping[Path, str]) -> None:
    """Write every file aside as UTF-8, and only then move them into place."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in files.items():
            check_writable(path)
            target = path.resolve()  # write through a link, not over it
            draft = drafts[path] = target.with_name(f".reranker-{secrets.token_hex(8)}.tmp")
            with draft.open("x", encoding="utf-8", newline="") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot save {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
