"""A line of the banner goes when it is no longer true."""

from polypstudio.project.rows import State
from tests.support.clips import write_video


def test_a_notice_goes_with_its_condition_even_while_the_user_does_nothing(bars):
    notices, holds = bars.space.notices, [True]
    bars.space.notice.emit("The disk is full.", lambda: holds)
    bars.go(3)
    assert notices.lines == ["The disk is full."]
    holds.clear()
    bars.until(lambda: not notices.lines, 10)
    holds.append(True)
    bars.go(4)
    assert not notices.lines and not notices.can_dismiss


def test_a_notice_goes_with_its_project_and_one_from_before_any_project_stays(script, tmp_path):
    script.space.notice.emit("About the program.")
    script.open(write_video(tmp_path / "a.mp4", 5))
    script.space.notice.emit("About this project.")
    assert script.space.notices.lines == ["About the program.", "About this project."]
    script.do(script.space.set_project, None)
    assert script.space.notices.lines == ["About the program."]
    script.space.notices.dismiss()
    assert not script.space.notices.lines


def test_a_notice_about_the_model_goes_when_another_is_in_use(bars):
    bars.space.service.on_notice("The GPU failed.")
    bars.until(lambda: bars.space.notices.lines == ["The GPU failed."], 10)
    bars.do(bars.space.models.run_as, "cpu", "fast")
    assert not bars.space.notices.lines


def test_outlining_has_stopped_only_until_it_starts_again(bars, outliner):
    outliner.error = KeyError("bug")
    bars.accept(10, 29)
    bars.until(lambda: bars.space.notices.lines, 10)
    outliner.error = None
    bars.accept(50, 59)
    assert not bars.space.notices.lines


def test_settings_are_unsaved_only_until_they_are_saved(bars, tmp_path):
    settings, notices = bars.space.settings, bars.space.notices
    path, settings.path = settings.path, tmp_path / "bars.mp4/settings.ini"
    settings.update(reviewer="A")
    bars.until(lambda: notices.lines, 10)
    assert notices.lines[0].startswith("The settings could not be saved")
    settings.path = path
    settings.update(reviewer="B")
    bars.until(lambda: not notices.lines, 10)


def test_read_only_goes_when_the_other_copy_has_closed(bars, start_script, monkeypatch):
    monkeypatch.setattr("polypstudio.workspace.guidance.notices._RETRY_LOCK_SECONDS", 0.02)
    second = start_script()
    second.open(bars.project.path)
    assert "open in another copy" in second.space.notices.lines[0]
    bars.go(2)
    bars.do(bars.review.mark, State.NO_POLYP)
    bars.quit()
    second.until(lambda: not second.space.notices.lines, 10)
    assert not second.project.read_only and second.space.current.policy.checked[2]
