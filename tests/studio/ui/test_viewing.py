import shutil
import threading
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import torch
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QFileDialog

from polypengine.inference.summary import EXACT
from polypengine.masks.drawing import MASK_COLOUR
from polypengine.media.opening import open_recording
from polypengine.media.recording import Recording
from polypengine.shipped import DEMO, resource
from tests.support.clips import number_of, numbered, write_images, write_video
from tests.support.window import POLYP


def outline(user):
    return (user.screen_of_frame() == MASK_COLOUR).all(axis=2)


def thickened(mask, by):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * by + 1,) * 2, np.uint8)) > 0


@pytest.mark.slow
def test_the_real_models_mask_and_heatmap_are_drawn_on_the_right_frame(launch, tmp_path, segmenter):
    """The polyp jumps from side to side, so that a mask from another frame would miss it."""
    with open_recording(resource(DEMO)) as demo:
        polyp, empty = (demo.read(index)[:, 168:] for index in (POLYP, 0))
    pictures = [polyp, polyp[:, ::-1]] * 2 + [empty] * 3
    video = write_video(tmp_path / "v.mp4", 7, size=(552, 480), picture=lambda i, _: pictures[i])
    user = launch()
    user.space.settings.update_overlay(heatmap_wash=True)
    user.open(video)
    assert user.canvas.scene().caption == "Not analysed yet" and not outline(user).any()
    user.playback.analyser.start()
    cache = user.analysed.cache
    user.until(
        lambda: (
            (cache.quality == EXACT).all() and "All frames" in user.window.status.analysis.text()
        )
    )

    for index in (2, 3):
        user.go(index)
        expected = segmenter.analyse(pictures[index], user.analysed.field, None).prediction.mask()
        edge, drawn = expected & thickened(~expected, 1), outline(user)
        assert expected.sum() > 10_000 and thickened(drawn, 3)[edge].mean() > 0.95
        assert not drawn[~thickened(edge, 5)].any()
        with_heat = user.screen_of_frame().astype(int)
        user.press("T")
        heat = abs(with_heat - user.screen_of_frame()).sum(axis=2)
        user.press("T")
        assert (
            heat[expected].mean() > 40
            and heat[expected[:, ::-1] & ~thickened(expected, 50)].mean() < 8
        )
    user.go(6)
    assert not outline(user).any()
    assert (user.screen_of_frame().astype(int) - empty)[100:380, 100:450].std() < 6, (
        "no heat either"
    )
    user.until(
        lambda: np.round(user.window.timeline.bands.curve.yData).tolist() == [1, 1, 1, 1, 0, 0, 0]
    )

    user.go(3)
    user.quit()
    again = launch()  # whose model never loads
    again.open(video)
    assert again.playback.index == 3 and np.array_equal(outline(again), drawn)


def test_a_late_result_is_not_drawn_on_the_frame_that_came_next(demo):
    from polypstudio.jobs.analyser import FrameResult

    late = FrameResult(demo.analysed, POLYP, demo.playback.shown.prediction, None)
    demo.go(100)
    demo.playback._take_result(late)
    demo.settle()
    assert demo.canvas.scene().caption == "Not analysed yet" and not outline(demo).any()


def test_overlay_controls(demo):
    controls, inside = demo.window.overlay.controls, demo.centre[::-1]
    demo.press("T")
    controls["fill"].setValue(100)
    assert tuple(demo.screen_of_frame()[inside]) == MASK_COLOUR
    area = outline(demo).sum()
    controls["cutoff"].setValue(95)
    assert outline(demo).sum() < area
    controls["fill"].setValue(10)
    demo.click(controls["outline"])
    assert not outline(demo).any()
    demo.press("H")
    assert demo.screen_of_frame()[inside] == pytest.approx(
        demo.playback.shown.picture[inside], abs=12
    )


def test_the_three_heatmaps_the_inset_and_the_patch_under_the_cursor(demo):
    controls, screens = demo.window.overlay.controls, []
    demo.click(demo.window.overlay.advanced)
    demo.click(controls["heatmap_wash"])
    for place in range(3):
        controls["heatmap_kind"].activated.emit(place)
        screens.append(demo.screen_of_frame()[200:, 400:].tobytes())
    assert len(set(screens)) == 3

    before = demo.screen()
    demo.click(controls["inset"])
    demo.until(lambda: demo.playback.shown.reference is not None)
    assert np.array_equal(demo.playback.shown.reference, demo.analysed.recording.read(POLYP - 2))
    demo.analysed.recording.close()
    assert (demo.screen() != before)[-100:-20, -100:-20].mean() > 0.9

    demo.click(controls["follow_cursor"])
    demo.playback.analyser.start()
    demo.until(lambda: demo.playback.attention)
    bluer = []
    for place in (demo.centre, (330, 190)):
        demo.hover(*place)
        bluer.append(int(demo.screen_of_frame()[190, 330, 2]))
    assert bluer[1] > bluer[0] + 10


def test_a_gpu_that_fails_is_reported_and_the_cpu_takes_over(user, monkeypatch):
    monkeypatch.setattr("polypengine.devices.choose_device", lambda _: torch.device("meta"))
    user.open(resource(DEMO))
    user.playback.analyser.start()
    user.until(
        lambda: user.playback.shown.prediction and "on CPU" in user.window.status.model.text()
    )
    assert "The GPU failed, so analysis goes on with the CPU" in user.window.banner.text.text()
    assert "Synthetic" in user.window.banner.text.text() and outline(user).any()


def test_playing_stepping_and_scrubbing(user, tmp_path):
    user.open(write_video(tmp_path / "v.ts", 90))
    for key, index in (
        ("Right", 1),
        ("D", 2),
        ("A", 1),
        ("Shift+Right", 26),
        ("End", 89),
        ("D", 89),
        ("Left", 88),
    ):
        user.press(key)
        assert number_of(user.screen_of_frame()[20:76]) == index
    timeline = user.window.timeline
    user.drag_on(timeline, [QPoint(200, 30), QPoint(700, 30)])
    user.settle()
    assert 40 < number_of(user.playback.shown.picture) == timeline.position_at(700) < 55

    seen = []
    user.playback.frame_changed.connect(
        lambda: (
            seen.append((user.playback.shown.index, number_of(user.playback.shown.picture)))
            if user.playback.shown
            else None
        )
    )
    user.press(".", ".", ".", "Space")
    assert user.playback.speed == 4
    user.until(lambda: not user.playback.playing)
    assert (
        seen == sorted(seen)
        and all(index == number for index, number in seen)
        and seen[-1][0] == 89
    )


def test_the_gui_thread_never_decodes_or_reads_the_cache(launch, home, demo_cache, monkeypatch):
    threads = set()
    for owner, name in ((Recording, "read"), (h5py.File, "__init__")):
        real = getattr(owner, name)

        def spy(*args, _real=real, **options):
            threads.add(threading.current_thread())
            return _real(*args, **options)

        monkeypatch.setattr(owner, name, spy)
    shutil.copytree(demo_cache, home / "cache")
    user = launch()
    user.open(resource(DEMO))
    user.press("Return", "G", "D", "C", "Home", "N", "Ctrl+Z")
    assert threads and threading.main_thread() not in threads


def test_opening_by_dialog_drop_and_recent(user, tmp_path, monkeypatch):
    video, folder = (
        write_video(tmp_path / "a&b.mp4", 5),
        write_images(tmp_path / "病例", {"1.png": numbered(9)}),
    )
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(video), ""))
    user.press("Ctrl+O")
    assert user.row.name == "a&b"
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(folder))])
    user.window.dropEvent(
        QDropEvent(
            QPointF(),
            Qt.DropAction.CopyAction,
            data,
            Qt.MouseButton.NoButton,
            Qt.KeyboardModifier.NoModifier,
        )
    )
    user.until(lambda: user.playback.shown and number_of(user.playback.shown.picture) == 9)
    user.press("Ctrl+W")
    recent = user.window.welcome.recent
    user.until(lambda: recent.isVisible() and recent.count() == 2)
    recent.itemActivated.emit(recent.item(1))
    user.idle()
    assert user.row.name == "a&b"


def test_a_bad_file_gets_a_dialog_and_what_was_open_stays(demo, tmp_path):
    for name in ("x&lt;b.mp4", "bad.polyp"):
        (tmp_path / name).write_bytes(b"not that at all" * 99)
        demo.window.open(tmp_path / name)
        assert f"{name}: " in demo.message()
    assert demo.playback.shown.index == POLYP


def test_a_damaged_image_or_end_is_said_and_the_rest_still_shows(user, tmp_path):
    folder = write_images(tmp_path / "f", {f"{i}.png": numbered(i) for i in range(3)})
    (folder / "1.png").write_bytes(b"junk")
    user.open(folder)
    user.space.navigation.step(1)
    user.until(lambda: user.playback.shown.index == 1)
    assert "1.png: not an image" in user.canvas.scene().caption
    user.press("D")
    assert number_of(user.playback.shown.picture) == 2
    video = write_video(tmp_path / "v.ts")
    video.write_bytes(video.read_bytes()[:-3001])
    user.open(video)
    assert "the end is damaged" in user.window.banner.text.text()


def test_no_key_has_two_meanings_and_the_window_fits_a_small_screen(demo):
    def is_unambiguous():
        entries = [one for one in demo.window.commands.entries if not one.enabled or one.enabled()]
        keys = [key for one in entries for key in one.keys.split()]
        return len(keys) == len(set(keys)) > 40

    demo.act(demo.space.selection.set_stretch, POLYP, POLYP + 2)
    assert is_unambiguous()
    demo.act(demo.space.sheets.open_stretch, range(POLYP, POLYP + 3))
    assert demo.space.sheets.showing and is_unambiguous()
    assert (
        demo.window.minimumSizeHint().width() <= 910
        and demo.window.minimumSizeHint().height() <= 480
    ), "1366x768 at 150 %"


def test_the_current_folder_opens(user, tmp_path, monkeypatch):
    monkeypatch.chdir(write_images(tmp_path / "case 7", {"1.png": numbered(3)}))
    user.open(Path())
    assert user.row.name == "case 7"
