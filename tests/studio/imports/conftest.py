import pytest

from tests.support.imports import labels, pretend_box_masks, write_clip


class Importer:
    """Runs `import` into one project, on a video called left.mp4 unless it is given another."""

    def __init__(self, cli, folder):
        self._cli, self.project = cli, folder / "a.polyp"
        self.recording = write_clip(folder / "left.mp4")

    def run(self, masks, *options):
        return self._cli("import", self.project, self.recording, "--masks", masks, *options)

    def stores(self, masks, *options):
        code, self.out, self.notes = self.run(masks, *options)
        assert code == 0, self.notes
        return labels(self.project)

    def refuses(self, masks, *options):
        before = labels(self.project)
        code, _, error = self.run(masks, *options)
        assert code == 2 and labels(self.project) == before
        return error


@pytest.fixture
def importer(cli, tmp_path):
    return Importer(cli, tmp_path)


@pytest.fixture
def box_tool(monkeypatch):
    monkeypatch.setattr("polypstudio.jobs.boxes.box_masks", pretend_box_masks)
