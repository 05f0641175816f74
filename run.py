"""Sets up `.venv` if need be, then runs PolypStudio or its tests.

python run.py                  open the demo
python run.py test [OPTIONS]   ruff, mypy, import-linter and pytest; options go to pytest
python run.py ARGUMENTS        polypstudio ARGUMENTS
"""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this is what tells people with an older one
        sys.exit("PolypStudio needs Python 3.11 or later")
    sys.path.insert(0, str(Path(__file__).resolve().parent / "packaging"))
    from bootstrap import PYTHON, ROOT, SCRIPTS, prepare

    words = sys.argv[1:] or ["--demo"]
    if words[0] != "test":
        prepare()
        sys.exit(subprocess.call([str(PYTHON), "-m", "polypstudio", *words]))
    prepare("dev,metrics,cluster")
    checks = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports"],
        ["pytest", "-n", "logical", "--dist", "loadfile", *words[1:]],
    ]
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # there is a test process for each core
    codes = [subprocess.call([str(SCRIPTS / name), *rest], cwd=ROOT) for name, *rest in checks]
    sys.exit(1 if any(codes) else 0)
