"""Finds the files that ship with the program."""

from pathlib import Path

MODEL = "mast-dinov2-small.safetensors"
SAM = "sam2.1-hiera-tiny"
"""A folder, which only the installers include."""
FONTS = "fonts"
"""A folder with the fonts of a study's PDF."""
ICON = "icon.png"
DEMO = "synthetic-demo.mp4"
DEMO_POLYP_FRAME = 60
"""A frame of the demo with its polyp in full view."""


def resource(name: str) -> Path:
    """The path of a shipped file, in a checkout, a wheel or a frozen build."""
    package = Path(__file__).resolve().parent
    installed = package / "resources" / name
    return installed if installed.exists() else package.parents[1] / "resources" / name
