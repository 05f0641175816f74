"""Names a recording by its content, wherever it lies and whatever it is called.

Projects store these values, so the method cannot change without a migration.
"""

import hashlib
from pathlib import Path

from polypengine.media.dicom_files import list_dicom
from polypengine.media.images import list_images

_BLOCK_BYTES = 1 << 16
_BLOCKS_PER_FILE = 32
_BLOCKS_PER_IMAGE = 3
_IMAGES_PER_FOLDER = 256


def content_size(path: Path) -> int:
    """A file's bytes, or a folder's images: a cheap test before the fingerprint."""
    return len(_pictures(path)) if path.is_dir() else path.stat().st_size


def content_fingerprint(path: Path) -> str:
    if not path.is_dir():
        return prefix_fingerprint(path, path.stat().st_size)
    files = _pictures(path)
    digest = hashlib.sha256(repr([file.stat().st_size for file in files]).encode())
    # Uncompressed images all have one size, so their content has to count as well.
    for file in files[:: len(files) // _IMAGES_PER_FOLDER + 1]:
        digest.update(_hash_blocks(file, file.stat().st_size, _BLOCKS_PER_IMAGE).encode())
    return digest.hexdigest()[:32]


def prefix_fingerprint(path: Path, size: int) -> str:
    """The fingerprint that a file which has only grown had when it was ``size`` bytes long.

    For a file that is shorter than ``size``, the result is no file's fingerprint.
    """
    return _hash_blocks(path, size, _BLOCKS_PER_FILE)


def _pictures(folder: Path) -> list[Path]:
    return list_images(folder) or list_dicom(folder)


def _hash_blocks(path: Path, size: int, blocks: int) -> str:
    """A hash of the size and of blocks spread through the file, or of all of a small file."""
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if size <= _BLOCK_BYTES * blocks:
            digest.update(file.read(size))
        else:
            for number in range(blocks):
                file.seek((size - _BLOCK_BYTES) * number // (blocks - 1))
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:32]
