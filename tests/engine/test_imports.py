import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "polypengine.training.train, polypengine.evaluation.segmentation, polypstudio.cli.main",
            "av pydicom PySide6 h5py",
        ),
        (
            "polypstudio.ui.app, polypstudio.ui.dialogs.adapt, polypstudio.ui.dialogs.models, "
            "polypstudio.ui.dialogs.export, polypengine.media.dicom.recordings",
            "torch timm",
        ),
    ],
)
@pytest.mark.slow
def test_what_imports_without_what(modules, absent):
    """None in `sys.modules` makes an import fail, as on a machine that lacks the package."""
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import {modules}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
