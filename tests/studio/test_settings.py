import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from polypstudio import ini
from polypstudio.settings import OverlayStyle, Settings, SettingsFile

RELEASED = Path(__file__).parents[1] / "fixtures/released/settings.ini"


def loaded(tmp_path, content):
    (tmp_path / "settings.ini").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return SettingsFile(tmp_path / "settings.ini")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("[General]\n", ""),
        lambda text: "\n".join(f"  {line.replace('=', ' = ', 1)}\t" for line in text.splitlines()),
        lambda text: text.replace("[look]", "[LOOK]").replace("reviewer", "Reviewer"),
        lambda text: text.replace("=true", "=True").replace("=mutual", "=Mutual"),
    ],
)
def test_the_released_file_is_read_whole_however_it_was_saved(tmp_path, resave):
    file = loaded(tmp_path, resave(RELEASED.read_text("utf-8")))
    assert file.notice is None
    assert file.values == Settings(
        reviewer='Müller, "Jo"; 病',
        model="/data/models/@adapted 1.safetensors",
        device="cpu",
        sam="C:\\Models\\new sam",
        sam_tracker=True,
        cache_gigabytes=3,
        adapt_frames=16,
        adapt_steps=3,
        recent=["/data/a, b.mp4", "C:\\Fälle\\t.polyp", "/data/100%.ts"],
        geometry=bytes(range(256)) + b"\x01a\x001",
    )
    assert file.overlay == OverlayStyle(
        outline=False,
        fill=0.3,
        heatmap=False,
        heatmap_kind="mutual",
        heatmap_opacity=0.7,
        inset=True,
        follow_cursor=True,
        unfamiliar=True,
        mask_colour="#fff23d",
    )


def test_values_typed_by_hand_are_read_as_typed(tmp_path):
    file = loaded(tmp_path, 'REVIEWER=Smith, Jo\nsam="C:\\new\\root"\nmodel=\\\\server\\a\\b\n')
    assert file.values.reviewer == "Smith, Jo" and file.notice is None
    assert (file.values.sam, file.values.model) == (Path("C:\\new\\root"), Path("\\\\server\\a\\b"))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (b"[look]\nheatmap_kind=mix", "look/heatmap_kind"),
        (b"[look]\nfill=nan", "look/fill"),
        (b"[look]\nmask_colour=#ff", "look/mask_colour"),
        (b"cache_gigabytes=0", "cache_gigabytes"),
        (b"device=gpu", "device"),
        (b'reviewer="Smith, J', "reviewer"),
        (b"reviewer=M\xfcller", "reviewer"),
        (b"geometry=@ByteArray(\\x1\\xd", "geometry"),
        (b"devi", "devi"),
        (b"[loo", "[loo"),
        (b"reveiwer=Jo", "reveiwer"),
    ],
)
def test_a_bad_line_gets_its_default_and_a_notice_and_costs_nothing_else(tmp_path, line, named):
    file = loaded(tmp_path, b"[General]\nsam_tracker=true\n" + line)
    assert file.values == Settings(sam_tracker=True) and file.overlay == OverlayStyle()
    assert f": {named}." in file.notice


def test_a_file_in_another_encoding_is_reported_and_kept(tmp_path):
    content = RELEASED.read_text("utf-8").encode("utf-16")
    file = loaded(tmp_path, content)
    assert "not understood" in file.notice and file.values == Settings()
    file.update(device="cpu")
    file.save()
    assert (tmp_path / "settings.ini.damaged").read_bytes() == content
    assert SettingsFile(file.path).values.device == "cpu"


def test_two_copies_keep_each_others_changes_and_qt_still_reads_the_file(tmp_path):
    from PySide6.QtCore import QSettings

    path = Path(shutil.copy(RELEASED, tmp_path))
    one, other = SettingsFile(path), SettingsFile(path)
    one.update(**dict(one.values) | {"reviewer": " a;b "})
    other.update_overlay(fill=0.5, visible=False, cutoff=0.9)
    for file in (one, other):
        file.save()
    again, qt = SettingsFile(path), QSettings(str(path), QSettings.Format.IniFormat)
    assert again.values == one.values and again.values.reviewer == qt.value("reviewer") == "a;b"
    assert (again.overlay.fill, again.overlay.visible, again.overlay.cutoff) == (0.5, True, 0.5)
    assert qt.value("geometry").data() == one.values.geometry
    assert qt.value("recent") == [str(path) for path in one.values.recent]
    with pytest.raises(ValidationError):
        one.update(cache_gigabytes=-1)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('ab n\\",;=@#%[]é', min_size=1), max_size=3), st.binary(max_size=9))
def test_any_text_and_bytes_come_back_as_they_were(texts, data):
    assert [ini.decode(ini.encode(text)) for text in texts] == texts
    assert ini.decode_list(ini.encode(tuple(texts))) == texts
    assert ini.decode(ini.encode(data)) == data
