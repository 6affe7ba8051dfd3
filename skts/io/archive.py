"""The zip archive of a saved file, whose declared sizes are checked before they are allocated."""

import io
import math
import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.lib import format as npy

from ..limits import require_memory

type Members = dict[str, bytes]
JSON_GROWTH = 30  # the most bytes of Python objects that one byte of JSON becomes


def pack(members: Mapping[str, bytes]) -> bytes:
    """A zip archive of the members."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def unpack(data: bytes) -> Members:
    """The members of a zip archive. Their checksums hold, and each array is as large as it claims."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        for entry in entries:
            _check_entry(entry, len(data))
        require_room(
            sum(entry.file_size * (JSON_GROWTH if entry.filename.endswith(".json") else 1) for entry in entries)
        )
        members = {entry.filename: _read_entry(archive, entry) for entry in entries}
    for member in members.values():
        if member.startswith(npy.MAGIC_PREFIX):
            _check_array(member)
    return members


def require_room(size: int) -> None:
    """Refuse a file whose content would not fit in memory."""
    require_memory(size, "Opening this file", "Open it on a machine with more memory.")


def _check_entry(entry: zipfile.ZipInfo, archive_size: int) -> None:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} has an unknown compression")
    if entry.compress_type == zipfile.ZIP_STORED and not entry.file_size == entry.compress_size <= archive_size:
        raise ValueError(f"{entry.filename} is not as large as it claims")


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as member:
        # Given a size, zipfile inflates no more than that. The extra byte takes it to the end and the checksum.
        return member.read(entry.file_size + 1)


def _check_array(data: bytes) -> None:
    stream = io.BytesIO(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) != len(data) - stream.tell():
        raise ValueError(f"an array of shape {shape} is not as large as it claims")


def array_to_bytes(array: np.ndarray) -> bytes:
    """An array in NumPy's ``.npy`` format."""
    buffer = io.BytesIO()
    npy.write_array(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(data: bytes) -> np.ndarray:
    """The array in a member that :func:`unpack` has checked."""
    return npy.read_array(io.BytesIO(data), allow_pickle=False)
