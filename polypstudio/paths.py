"""Where the program keeps the user's things. `POLYPSTUDIO_HOME` moves them all to one folder."""

import os
from pathlib import Path

import platformdirs

from polypengine.shipped import SAM, resource

_NAME = "PolypStudio"


def data_folder() -> Path:
    """Settings, and the projects that opening a bare recording makes."""
    home = os.environ.get("POLYPSTUDIO_HOME")
    return Path(home, "data") if home else platformdirs.user_data_path(_NAME, appauthor=False)


def sam_folder() -> Path:
    """The click model: an installer's own, or else where `polypstudio download sam` puts it."""
    return resource(SAM) if resource(SAM).is_dir() else data_folder() / SAM


def cache_folder() -> Path:
    """Predictions, which can always be made again."""
    home = os.environ.get("POLYPSTUDIO_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path(_NAME, appauthor=False)


def predictions_folder() -> Path:
    return cache_folder() / "predictions"


def indexes_folder() -> Path:
    """The results of scanning long videos."""
    return cache_folder() / "indexes"


def conversions_folder() -> Path:
    """Models as converted for this processor."""
    return cache_folder() / "models"


def models_folder() -> Path:
    """The models that Adapt has made."""
    return data_folder() / "models"


def log_file() -> Path:
    return data_folder() / "polypstudio.log"
