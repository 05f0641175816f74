import pytest

from polypstudio.project.store import Project
from tests.support.clips import write_video
from tests.support.projects import add_recording, review_a_little


@pytest.fixture
def context(tmp_path, remembered_lettering):
    """An empty project with one recording of 30 frames."""
    (tmp_path / "study/videos").mkdir(parents=True)
    video = write_video(tmp_path / "study/videos/Müller 1.mp4", 30)
    with Project.create(tmp_path / "study/study.polyp") as project:
        made = add_recording(
            project, video, patient="P-4711", split="train", field_of_view="[16, 0, 144, 96]"
        )
        yield made
        made.recording.close()


@pytest.fixture
def reviewed(context):
    review_a_little(context)
    return context
