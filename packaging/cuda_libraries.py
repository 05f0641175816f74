"""Makes sure that a frozen program holds the libraries that CUDA loads by name.

    python packaging/cuda_libraries.py PROGRAM

PyInstaller follows only the links between libraries. But NVRTC opens its built-ins by name, cuDNN
its engines, and cuBLAS and cuFFT their compilers, and a program that lacks one still runs on a CPU.
So every library of NVIDIA's wheels is bundled, unless it is listed here as never loaded.
"""

import re
import sys
import sysconfig
from pathlib import Path

_NEVER_LOADED = re.compile(
    r"""\.alt\.  # a second build of NVRTC
    | cusolverMg | nvblas | cufftw | checkpoint | pcsamplingutil  # no other library names these
    | ^nvshmem_(bootstrap|transport)  # for jobs on several computers, with their MPI""",
    re.VERBOSE,
)
_ESSENTIAL = ("nvrtc-builtins", "nvJitLink", "cublasLt", "cudnn_graph", "cudnn_engines_precompiled")
"""If the environment lacks one of these, its layout is not one that this module knows."""


def cuda_libraries(site: Path | None = None) -> list[Path]:
    """NVIDIA's libraries in an environment. On Windows, torch's own wheel holds them."""
    site = site or Path(sysconfig.get_path("platlib"))
    found = [*site.glob("nvidia/*/lib/*.so*"), *site.glob("torch/lib/[cn][uv]*.dll")]
    return sorted(path for path in found if not _NEVER_LOADED.search(path.name))


def bundle_entries(libraries: list[Path], taken: set[str]) -> list[tuple[str, str, str]]:
    """PyInstaller's entries for Linux's libraries, and for a link to each at the top level.

    ``taken`` are the places in the bundle that have an entry already.
    """
    entries = []
    for library in (one for one in libraries if one.suffix != ".dll"):
        place = "/".join(library.parts[-4:])
        entries += [(place, str(library), "BINARY"), (library.name, place, "SYMLINK")]
    return [entry for entry in entries if entry[0] not in taken]


def missing_libraries(program: Path, libraries: list[Path]) -> list[str]:
    """Those that the frozen program would not find by their bare names.

    On Linux it looks at the top of ``_internal``, and on Windows torch adds its own folder.
    """
    absent = [name for name in _ESSENTIAL if not any(name in one.name for one in libraries)]
    for library in libraries:
        folder = program / ("_internal/torch/lib" if library.suffix == ".dll" else "_internal")
        absent += [] if (folder / library.name).is_file() else [library.name]
    return absent


if __name__ == "__main__":
    if missing := missing_libraries(Path(sys.argv[1]), cuda_libraries()):
        sys.exit(f"The program lacks libraries that CUDA loads by name: {', '.join(missing)}")
