"""`polypstudio doctor` and its thorough checks, on the pretend card and on a bare server."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from polypengine.adaptation.plan import ON_GPU
from polypengine.assist.sam import Sam
from polypengine.diagnostics import checks
from polypengine.diagnostics.checks import CheckSetup, thorough_checks
from polypengine.diagnostics.results import CheckResult, anonymised
from polypengine.models.header import read_header
from tests.support.pretend_gpu import CPU, CUDA, NAME, fatal_error, out_of_memory


@pytest.fixture
def setup(tiny_model, clip, tmp_path, monkeypatch, no_warm_up):
    monkeypatch.setattr("polypengine.adaptation.plan.ON_GPU", replace(ON_GPU, batch_size=2))
    monkeypatch.setattr("polypengine.diagnostics.checks._ADAPTATION_STEPS", 2)
    monkeypatch.setattr("polypengine.diagnostics.checks._ADAPTATION_FRAMES", 16)
    baseline = read_header(tiny_model).settings
    return CheckSetup(tiny_model, CUDA, None, clip, 10, tmp_path, None, baseline, timing_seconds=0)


def results(setup, *names):
    chosen = [one for one in thorough_checks(setup) if not names or one.name in names]
    return {check.name: check.run() for check in chosen}


@pytest.mark.slow
def test_a_sound_card_passes_every_check(card, setup):
    found = results(setup)
    assert found.pop("sam").status == "skipped"
    assert {name: one.detail for name, one in found.items() if one.status != "passed"} == {}
    assert len(found) == 6 and min(found["speed"].figures.values()) > 0
    assert found["adaptation"].figures["steps"] == 2
    assert found["adaptation"].figures["peak_bytes"] > found["fall-back"].figures["released_bytes"]
    assert card.memory_fraction == 1 and not (setup.scratch / "adapted").exists()


@pytest.mark.slow
def test_wrong_masks_a_fall_back_and_a_missing_graph_are_each_reported(card, setup):
    def check():
        return results(setup, "masks-standard")["masks-standard"]

    card.after_call = lambda name, values: -values if "conv" in name else values
    assert check().figures["lowest_dice"] < 0.5
    card.after_call = lambda name, values: values
    card.refuse("capture", lambda: RuntimeError(f"no graph for {Path.home() / 'a b.py'}"))
    without_graphs = check()
    assert without_graphs.status == "passed"
    assert without_graphs.detail.endswith("without CUDA graphs: no graph for <path>")
    card.refuse("", out_of_memory)
    assert check().status == "failed"
    card.refuse("", fatal_error)
    after_fatal = results(setup, "speed", "adaptation", "fall-back").values()
    assert all(one.status == "failed" and "illegal memory" in one.detail for one in after_fatal)


@pytest.mark.slow
def test_a_fall_back_that_keeps_the_weights_fails(card, setup, monkeypatch):
    kept, move = [], torch.nn.Module.to
    monkeypatch.setattr(torch.nn.Module, "to", lambda *args: kept.append(args[0]) or move(*args))
    result = results(setup, "fall-back")["fall-back"]
    assert result.status == "failed" and result.figures["lowest_dice"] > 0.95


@pytest.mark.slow
def test_sam_is_compared_with_the_model_and_with_the_cpu(card, setup, sam_folder, monkeypatch):
    monkeypatch.setattr("polypengine.diagnostics.checks.Sam", partial(Sam, side=128))
    result = results(replace(setup, sam=sam_folder), "sam")["sam"]
    assert result.status == "passed" and result.figures["cpu_dice"] > 0.99, result.detail


@pytest.fixture
def doctor(cli, tiny_model, clip, monkeypatch, no_warm_up):
    """The command, with the tiny model and its clip in place of the demo."""
    monkeypatch.setattr("polypengine.diagnostics.demo.open_demo", lambda scratch: clip)
    monkeypatch.setattr("polypstudio.jobs.doctor.DEMO_POLYP_FRAME", 10)
    monkeypatch.setattr("polypstudio.cli.doctor._display", lambda: ("ready", False))

    def run(*options):
        code, out, _ = cli("doctor", "--model", tiny_model, "--json", *options)
        return code, json.loads(out)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "device"),
    [("conv", "auto"), ("conv", "cuda"), ("mm", "cuda:0"), ("pin_memory", "auto")],
)
def test_a_card_that_lacks_one_kind_of_call_is_a_problem(card, doctor, device, broken):
    card.refuse(broken, lambda: RuntimeError("no kernel image"))
    code, report = doctor("--device", device)
    assert code == 1 and report["device"] == "CPU" and "3 of 3" in report["demo"]
    assert len(report["problems"]) == 1 and "no kernel image" in report["problems"][0]


@pytest.mark.slow
def test_the_thorough_report_keeps_the_plain_keys_and_holds_no_path(
    card, doctor, tiny_model, home, monkeypatch
):
    def failing(self):
        raise OSError(13, "Permission denied", str(home / "cache"))

    monkeypatch.setattr(checks, "MODES", ())
    monkeypatch.setattr(checks._Checks, "speed", failing)
    for name in ("adaptation", "fall_back"):
        monkeypatch.setattr(checks._Checks, name, lambda self: CheckResult("passed", "fine"))
    code, plain = doctor()
    assert code == 0 and plain["device"] == NAME and str(tiny_model) in plain["model"]
    code, report = doctor("--thorough")
    assert report.keys() == {*plain, "checks"} and "/" not in json.dumps(report)
    assert code == 1 and report["problems"] == ["Speed: <path>: Permission denied"]
    assert report["checks"]["adaptation"] == {"status": "passed", "detail": "fine", "figures": {}}


@pytest.mark.slow
def test_on_a_cpu_the_conversion_is_compared_and_the_fall_back_is_skipped(setup):
    found = results(replace(setup, device=CPU), "masks-careful", "speed", "fall-back")
    assert [one.status for one in found.values()] == ["passed", "passed", "skipped"]
    assert "aim" not in found["speed"].detail


@pytest.mark.slow
def test_doctor_needs_neither_qt_nor_pyav():
    code = (
        "import sys; sys.modules.update(av=None, PySide6=None, pydicom=None);"
        "from polypstudio.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, "doctor", "--json", "--device", "cpu"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert "3 of 3" in report["demo"] and report["display"].startswith("Qt is not installed")


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("/home/Jo Smith/a b.txt: denied", "<path>: denied"),
        (r"cannot load 'C:\Users\Jo Smith\x.dll' (126)", "cannot load '<path>' (126)"),
        (r"\\ward\share\Jo: gone", "<path>: gone"),
        ("Smith (Jo)/model: bad", "<path>: bad"),
        ("the cache of JSMITH is locked", "the cache of <user> is locked"),
        ("see https://pytorch.org/docs, 1/2 and/or 3 / 4", None),
    ],
)
def test_messages_lose_paths_and_the_login_name(monkeypatch, message, wanted):
    monkeypatch.setattr("getpass.getuser", lambda: "jsmith")
    assert anonymised(message, [Path("Smith (Jo)")]) == (wanted or message)
