"""Where the program keeps the user's things. `POLYPSTUDIO_HOME` moves them all to one folder."""

import os
from pathlib import Path

import platformdirs

_NAME = "PolypStudio"


def data_folder() -> Path:
    """Settings, and the projects that opening a bare recording makes."""
    home = os.environ.get("POLYPSTUDIO_HOME")
    return Path(home, "data") if home else platformdirs.user_data_path(_NAME, appauthor=False)


def sam_folder() -> Path:
    """Where `polypstudio download sam` puts the click model."""
    return data_folder() / "sam2.1-hiera-tiny"


def cache_folder() -> Path:
    """Predictions, which can always be made again."""
    home = os.environ.get("POLYPSTUDIO_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path(_NAME, appauthor=False)
