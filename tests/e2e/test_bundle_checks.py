"""The checks that a frozen program must pass before it is packed."""

import importlib
import json
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "packaging")
    return importlib.import_module


@pytest.fixture
def wheel(load):
    def make(name, version, *files, text="Its own licence."):
        paths = frozenset(map(Path, files))
        return load("owners").Package(name, version, paths, "MIT", text, "here", is_wheel=True)

    return make


def test_every_component_has_its_texts_and_a_gpl_one_its_source(load):
    components, _ = load("notices").read_table()
    texts = {path.name for path in (ROOT / "packaging/licences").iterdir()}
    assert {text for one in components for text in one.texts} == texts
    assert all(one.source and one.within for one in components if "GPL" in one.licence)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pinned = {one.replace("==", " ") for one in extras["optional-dependencies"]["installer"]}
    versioned = {one.within for one in components if " " in one.within}
    assert {name.split()[0] for name in versioned} == {one.split()[0] for one in versioned & pinned}


def test_the_notices_hold_what_is_bundled_and_no_more(load, wheel):
    av = wheel("av", "18.1.1", "av.libs/libdav1d-899.so.7.0.0", "av.libs/libx265-02d8.dll", "a.py")
    text = load("notices").render([av, wheel("qtawesome", "1.4", "fonts/codicon-0.0.36.ttf")])
    for part in ("dav1d authors", "x265_4.3.tar.gz", "GNU GENERAL", "Attribution 4.0", "Its own"):
        assert part in text
    assert "Opus" not in text and "SIL OPEN FONT" not in text


def test_each_kind_of_gap_is_named(load, wheel):
    notices = load("notices")
    packages = [
        wheel("av", "99", "av.libs/libx264-1a.so.165", "av.libs/libopus-1a.so.0"),
        wheel("pillow", "13", "pillow.libs/libnew-1a.so.1", "pillow.libs/libtiff-1a.so.6"),
        wheel("qtawesome", "2", "fonts/unknown.ttf"),
        wheel("silent", "1", "silent.py", text=""),
    ]
    with pytest.raises(notices.GapError) as error:
        notices.render(packages, [Path("/opt/libstray.so"), Path("C:/Windows/msvcp140.dll")])
    names = "libx264", "libnew", "unknown.ttf", "silent 1 comes with no", "libstray"
    assert all(name in gap for name, gap in zip(names, error.value.args, strict=True))


def test_files_are_traced_to_their_packages_and_a_gap_leaves_no_notices(load, tmp_path):
    notices, files = load("notices"), [str(distribution("tqdm").locate_file("tqdm/std.py"))]
    (listing := tmp_path / "files.json").write_text(json.dumps(files))
    notices.main(tmp_path, listing)
    text = (tmp_path / notices.NOTICES).read_text("utf-8")
    assert f"tqdm {distribution('tqdm').version}" in text and "Mozilla Public Licen" in text
    listing.write_text(json.dumps([*files, str(listing)]))
    with pytest.raises(SystemExit, match=r"files\.json, of no package"):
        notices.main(tmp_path, listing)
    assert not (tmp_path / notices.NOTICES).exists()


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.skipif(sys.platform == "win32", reason="it makes symbolic links")
def test_linuxs_cuda_libraries_are_bundled_where_their_bare_names_find_them(load, tmp_path):
    cuda, inside = load("cuda_libraries"), tmp_path / "program/_internal"
    names = ["cu13/lib/libnvrtc-builtins.so.13.0", "cu13/lib/libnvJitLink.so.13"]
    names += ["cu13/lib/libcublasLt.so.13", "cu13/lib/libnvrtc.alt.so.13"]
    names += [f"cudnn/lib/libcudnn_{part}.so.9" for part in ("graph", "engines_precompiled", "new")]
    touch(tmp_path / "site/nvidia", names)
    libraries = cuda.cuda_libraries(tmp_path / "site")
    touch(inside / "nvidia", names[1:3])
    assert len(cuda.missing_libraries(inside.parent, libraries)) == len(libraries) == 6
    for place, source, kind in cuda.bundle_entries(libraries, {f"nvidia/{n}" for n in names[1:3]}):
        (inside / place).symlink_to(source) if kind == "SYMLINK" else touch(inside, [place])
    assert cuda.missing_libraries(inside.parent, libraries) == []
    (inside / "nvidia" / names[0]).unlink()
    assert cuda.missing_libraries(inside.parent, libraries) == ["libnvrtc-builtins.so.13.0"]
    assert "nvrtc-builtins" in cuda.missing_libraries(inside.parent, [])


def test_windows_has_its_cuda_libraries_in_torchs_folder(load, tmp_path):
    cuda = load("cuda_libraries")
    names = ["nvrtc-builtins64_130", "nvJitLink_130_0", "cublasLt64_13", "cudnn_graph64_9"]
    files = [f"torch/lib/{name}.dll" for name in (*names, "cudnn_engines_precompiled64_9")]
    touch(tmp_path / "site", [*files, "torch/lib/c10.dll"])
    touch(tmp_path / "program/_internal", files[1:])
    libraries = cuda.cuda_libraries(tmp_path / "site")
    assert cuda.missing_libraries(tmp_path / "program", libraries) == ["nvrtc-builtins64_130.dll"]
    assert cuda.bundle_entries(libraries, set()) == []
