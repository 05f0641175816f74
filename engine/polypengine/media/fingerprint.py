"""Names a recording by its content, wherever it lies and whatever it is called.

Projects store these values, so the method cannot change without a migration.
"""

import hashlib
from pathlib import Path

from polypengine.media.images import list_images

_BLOCK, _BLOCKS, _IMAGES = 1 << 16, 32, 256


def content_size(path: Path) -> int:
    """A file's bytes, or a folder's images: a cheap test before the fingerprint."""
    return len(list_images(path)) if path.is_dir() else path.stat().st_size


def content_fingerprint(path: Path) -> str:
    if not path.is_dir():
        return _of_file(path, _BLOCKS)
    files = list_images(path)
    digest = hashlib.sha256(repr([file.stat().st_size for file in files]).encode())
    # Uncompressed images all have one size, so their content has to count as well.
    for file in files[:: len(files) // _IMAGES + 1]:
        digest.update(_of_file(file, 3).encode())
    return digest.hexdigest()[:32]


def _of_file(path: Path, blocks: int) -> str:
    """A hash of the size and of blocks spread through the file, or of all of a small file."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if size <= _BLOCK * blocks:
            digest.update(file.read())
        else:
            for number in range(blocks):
                file.seek((size - _BLOCK) * number // (blocks - 1))
                digest.update(file.read(_BLOCK))
    return digest.hexdigest()[:32]
