import pytest

from polypstudio.project.store import Project
from tests.support.studies import copy_study


@pytest.fixture
def path(tmp_path):
    return copy_study(tmp_path)


@pytest.fixture
def study(path):
    with Project.open(path) as project:
        yield project
