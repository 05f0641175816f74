"""What the frozen programs run."""

import multiprocessing
import os
import sys

if __name__ == "__main__":
    if sys.stdout is None or sys.stderr is None:  # on Windows, the window has no console
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    multiprocessing.freeze_support()

    from polypstudio.cli.main import main

    sys.exit(main())
