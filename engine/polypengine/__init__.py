"""PolypStudio's engine: frames, the MAST model, its training and its evaluation. No Qt."""

import os

# ONNX Runtime reports to its maker unless this is set before it loads. Its API comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
