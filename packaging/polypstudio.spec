# The one PyInstaller spec, for both systems and both variants. build.py runs it.
import json
import os
import pkgutil
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import collect_data_files, copy_metadata

ROOT = Path(SPECPATH).parent
sys.path[:0] = [SPECPATH, str(ROOT), str(ROOT / "engine")]

from cuda_libraries import bundle_entries, cuda_libraries

SAM_NEEDS = {"auto", "encoder_decoder", "sam2", "sam2_video", "timm_wrapper"}
DICOM_NEEDS = re.compile("imagecodecs|_(jpeg8|jpegls|shared.*)")  # it imports its codecs by name
NEVER_IMPORTED = [
    *("hf_xet", "IPython", "kernels", "matplotlib", "mypy", "pandas", "py_sod_metrics", "pytest", "ray"),
    *("scipy", "skimage", "sklearn", "readline", "tkinter", "triton", "onnx.backend", "onnx.reference"),
    *("onnxruntime.quantization", "onnxruntime.tools", "onnxruntime.transformers"),
    *("pyqtgraph.examples", "pyqtgraph.opengl", "torch.utils.tensorboard"),
    *(f"PySide6.Qt{name}" for name in ("Network", "Qml", "Quick", "Sql", "Test", "UiTools")),
]
NEVER_LOADED = re.compile(
    r"""^torch/(include|share|test)/ | ^torch/bin/(?!torch_shm_manager) | ^torch/lib/.*_?test\b
    | ^torch/lib/(lib)?(backend_with_compiler|aoti_custom_ops) | \.(lib|a|h|hpp|pyi|pdb)$
    | ^pydicom/data/(test|charset)_files/ | ^pyqtgraph/(examples|icons/peegee)/
    | ^PySide6/(Qt/)?(translations|plugins/(egldevice|generic|networkinf|tls)[a-z]*)/
    | Qt6?(EglF|Network|Pdf|Qml|Quick|VirtualKeyboard) | q(eglfs|linuxfb|vnc|minimal|pdf|vkkhr|gtk3)
    | ^lib(mvec|cuda|cudart|nvidia-ml)\.so(\.1)?$  # of this computer's glibc, driver or CUDA toolkit
    | opengl32sw | opencv_videoio_ffmpeg | ^cv2/data/ | ^onnxruntime/capi/libonnxruntime\.so""",
    re.VERBOSE,
)


def folder_of(package):
    return Path(find_spec(package).origin).parent


models = {one.name for one in pkgutil.iter_modules([str(folder_of("transformers") / "models")])}
unused_models = [f"transformers.models.{name}" for name in models - SAM_NEEDS]
codecs = [one.name for one in pkgutil.iter_modules([str(folder_of("imagecodecs"))])]
unused_codecs = [f"imagecodecs.{name}" for name in codecs if not DICOM_NEEDS.fullmatch(name)]
sam = Path(os.environ["POLYPSTUDIO_SAM"])
datas = [
    (ROOT / "resources", "polypengine/resources"),
    *((sam / name, "polypengine/resources/sam2.1-hiera-tiny") for name in ("config.json", "model.safetensors")),
    *(
        (path, path.parent.relative_to(ROOT))
        for path in (ROOT / "polypstudio").rglob("*.*")
        if path.suffix not in (".py", ".pyc")
    ),
    *collect_data_files("pydicom"),
]
for name in ("torch", "timm", "av", "numpy", "opencv-python-headless", "PySide6-Essentials"):
    datas += copy_metadata(name)  # for doctor

analysis = Analysis(
    [str(ROOT / "packaging/launch.py")],
    pathex=[str(ROOT), str(ROOT / "engine")],
    # torchvision opens its operators' library by path, which PyInstaller does not see.
    binaries=[(path, "torchvision") for path in folder_of("torchvision").glob("_C*.[ps][yo]*")],
    datas=datas,
    hiddenimports=[
        *(f"transformers.models.{name}.modeling_{name}" for name in ("sam2", "sam2_video")),
        *(f"imagecodecs.{name}" for name in codecs if DICOM_NEEDS.fullmatch(name)),
    ],
    excludes=[*NEVER_IMPORTED, *unused_models, *unused_codecs],
)


def wanted(entry):
    name = Path(entry[0]).as_posix()
    model = re.match(r"transformers/models/(\w+)/", name)
    return not NEVER_LOADED.search(name) and (not model or model[1] in SAM_NEEDS)


binaries, datas = (list(filter(wanted, part)) for part in (analysis.binaries, analysis.datas))
if sys.platform == "linux":  # drop the system's libraries that only a dropped plug-in needed
    system = [one for one in binaries if re.match(r"(/usr)?/lib\w*/[\w-]+-gnu/lib(?!python)", one[1])]
    binaries = [one for one in binaries if one not in system]
    needed = {name for one in binaries for name, _ in get_imports(one[1])}
    binaries += [one for one in system if one[0] in needed]
binaries += bundle_entries(cuda_libraries(), {Path(one[0]).as_posix() for one in (*binaries, *datas)})
kept = {Path(entry[0]) for entry in (*binaries, *datas)}
datas = [one for one in datas if one[2] != "SYMLINK" or Path(os.path.normpath(Path(one[0]).parent / one[1])) in kept]
archive = PYZ(analysis.pure)
programs = {"polypstudio": True}
icon = None
if sys.platform == "win32":
    programs["polypstudio-window"] = False
    icon = str(ROOT / "resources/icon.png")
COLLECT(
    *(
        EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=icon)
        for name, console in programs.items()
    ),
    binaries,
    datas,
    name="PolypStudio",
)

# For notices.py: where every file that is not our own, or PyInstaller's work, came from.
ours = [*(ROOT / name for name in ("polypstudio", "engine", "resources", "packaging")), sam, Path(workpath)]
entries = (*analysis.scripts, *analysis.pure, *binaries, *datas)
sources = {Path(source) for _, source, kind in entries if kind != "SYMLINK" and source and os.path.isfile(source)}
foreign = sorted(str(path) for path in sources if not any(map(path.is_relative_to, ours)))
Path(DISTPATH, "bundled.json").write_text(json.dumps(foreign, indent=0), encoding="utf-8")
