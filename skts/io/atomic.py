"""Replacing a file in one step, whatever happens to this process or to others that write the same file."""

import glob
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

TOKEN_DIGITS = 8


def write_atomically(target: Path, data: bytes) -> None:
    """Write a draft beside the target, and rename it once it is whole."""
    _remove_abandoned_drafts(target)
    while not _replace(target, data):
        pass


def _replace(target: Path, data: bytes) -> bool:
    """False if another writer removed the draft in one of the instants in which it is not locked."""
    draft = target.with_name(f".{target.name}.{secrets.token_hex(TOKEN_DIGITS // 2)}.partial")
    with open(draft, "xb") as file:
        try:
            with file:
                with suppress(OSError):  # some network file systems have no locks
                    _lock(file, exclusive=True)
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except FileNotFoundError:
            return False
        finally:
            draft.unlink(missing_ok=True)
    return True


def _remove_abandoned_drafts(target: Path) -> None:
    """Remove the drafts of killed writers. The system has released their locks, and a live writer holds its own."""
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * TOKEN_DIGITS}.partial"):
        with suppress(OSError):
            with open(draft, "rb") as file:
                _lock(file, exclusive=False)
            draft.unlink()


def _lock(file: BinaryIO, exclusive: bool) -> None:
    """Raise OSError if another writer holds the file. Windows needs no lock, as it never removes an open file."""
    if sys.platform != "win32":
        fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
