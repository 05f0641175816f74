import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from polypengine.shipped import DEMO_POLYP_FRAME as POLYP
from polypengine.shipped import MODEL, resource
from polypstudio.paths import predictions_folder
from polypstudio.predictions.analysed import open_analysed
from polypstudio.predictions.cache_limit import cache_bytes, clear_cache, trim_cache
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.store import Project
from tests.support.clips import write_demo
from tests.support.projects import add_recording


def masks(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/masks/*")}


def test_a_rerun_skips_what_is_finished_and_redoes_what_is_not(tmp_path, cli, monkeypatch):
    videos = [write_demo(tmp_path / f"{name}.mp4", [POLYP + n]) for n, name in enumerate("ab")]
    words = "segment", *videos, "--out", tmp_path / "out", "--json"
    with monkeypatch.context() as patch:

        def write(path, mask):
            if path.parts[-3] == "b":
                raise KeyboardInterrupt
            path.touch()

        patch.setattr("polypengine.inference.batch.write_mask", write)
        assert cli(*words)[0] == 130
    assert [one.get("skipped") for one in json.loads(cli(*words)[1]).values()] == [True, None]
    assert [bool(data) for _, data in sorted(masks(tmp_path / "out").items())] == [False, True]
    assert "another cutoff" in cli(*words, "--cutoff", 0.3)[2]
    shutil.copy(videos[1], videos[0])
    code, _, error = cli(*words)
    assert (
        code == 2 and "results of another recording" in error and len(masks(tmp_path / "out")) == 2
    )


def test_results_fill_the_cache_for_a_projects_own_field_of_view(tmp_path, cli):
    with Project.create(tmp_path / "p.polyp") as project:
        video = write_demo(tmp_path / "v.mp4", [POLYP, 0])
        context = add_recording(project, video, field_of_view="[180, 0, 520, 470]")
    words = "segment", tmp_path / "p.polyp", "--out", tmp_path / "out", "--cache"
    assert cli(*words)[0] == 0
    analysed = open_analysed(
        context.recording, context.row.fingerprint, context.row.field, ModelChoice(resource(MODEL))
    )
    assert analysed.cache.get(0).mask().any() and not analysed.cache.get(1).coarse
    clear_cache()
    assert analysed.cache.get(0) is None and cache_bytes() == 0
    assert "done earlier" in cli(*words)[1] and analysed.cache.get(0).mask().any()


def test_the_limit_removes_what_was_used_longest_ago_but_nothing_that_is_open(context):
    model = ModelChoice(resource(MODEL))
    subjects = [open_analysed(context.recording, name, None, model) for name in "abcd"]
    for analysed in subjects:
        analysed.cache.folder.mkdir(parents=True)
        (analysed.cache.folder / "shard").write_bytes(bytes(1000))
        time.sleep(0.02)
    del subjects[1:], analysed
    open_analysed(context.recording, "b", None, model)
    trim_cache(2500)
    assert sorted(path.parts[-3] for path in predictions_folder().glob("*/*/shard")) == ["a", "b"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds Ray's workers by their process titles")
@pytest.mark.slow
def test_ray_gives_the_same_masks_when_a_worker_is_killed_and_stays_on_loopback(
    tmp_path, cli, offline
):
    pytest.importorskip("ray")
    videos = [write_demo(tmp_path / f"{n}.mp4", range(POLYP + n, POLYP + n + 6)) for n in range(3)]
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    words = ["segment", *videos, tmp_path / "bad.mp4", "--device", "cpu", "--json", "--out"]
    assert cli(*words, tmp_path / "alone")[0] == 2
    cores = max(1, len(psutil.Process().cpu_affinity()) // 2)
    command = [
        sys.executable,
        "-m",
        "polypstudio",
        *words,
        tmp_path / "ray",
        "--ray",
        "local",
        "--cores",
        str(cores),
    ]
    environment = {**offline, "OFFLINE_ALLOWS": "127.0.0.1 localhost ::1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as driver:
        while not list(tmp_path.glob("ray/*/masks")):
            assert driver.poll() is None
            time.sleep(0.02)
        children = psutil.Process(driver.pid).children(recursive=True)
        busy = [one for one in children if "_Worker.segment" in " ".join(one.cmdline())]
        assert len(busy) == 2
        busy[0].kill()
        results = json.loads(driver.communicate()[0])
    assert driver.returncode == 2 and [name for name in results if "error" in results[name]] == [
        "bad"
    ]
    assert (
        masks(tmp_path / "ray") == masks(tmp_path / "alone") and len(masks(tmp_path / "ray")) == 18
    )
    assert set(Path(offline["OFFLINE_LOG"]).read_text("utf-8").splitlines()) == {"watching"}


def test_the_apis_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/reference/api.md").read_text("utf-8")
    write_demo(tmp_path / "case.mp4", [0, POLYP])
    shutil.copy(
        next(Path(__file__).parents[1].glob("fixtures/format-1/**/*.polyp")),
        tmp_path / "study.polyp",
    )
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    lines = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"0\.10 s: \d{5} pixels, score (0\.9\d|1\.00)", lines[0])
    assert any("frame 2, corrected: lesion 2" in line for line in lines[1:])
