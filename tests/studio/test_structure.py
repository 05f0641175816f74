"""The rules of the layout that import-linter cannot see."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for folder in ("polypstudio", "engine")
    for path in (ROOT / folder).rglob("*.py")
    if path.name != "__init__.py"
}


def containing(pattern):
    return {name for name, text in MODULES.items() if re.search(pattern, text)}


def test_no_folder_has_more_than_20_modules():
    assert Counter(Path(name).parent for name in MODULES).most_common(1)[0][1] <= 20


def test_sql_lives_in_the_project_package_alone():
    found = containing(r"\bSELECT |\bINSERT INTO|\.query\(|\bsqlite3\b")
    assert {name.rpartition("/")[0] for name in found} == {"polypstudio/project"}


def test_only_the_programs_start_runs_an_event_loop():
    assert containing(r"\.exec\(|QEventLoop|processEvents") == {"polypstudio/ui/app.py"}


def test_the_application_starts_threads_only_for_workers_and_backups():
    found = {name for name in containing(r"Thread\(|ThreadPoolExecutor") if "engine" not in name}
    assert found == {"polypstudio/jobs/worker.py", "polypstudio/project/store.py"}
