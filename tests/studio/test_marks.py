import base64
import io
import json
import re

import pytest
from PIL import Image

from polypengine.errors import UserError
from polypengine.masks.packing import pack
from polypengine.media.opening import open_recording
from polypengine.review.findings import Finding
from polypengine.review.sheet import Outline
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from polypstudio.editing import lesions, marks, review
from polypstudio.editing.propagation import store_outlines
from polypstudio.exchange.items import chosen_frames
from polypstudio.exchange.options import ExportOptions
from polypstudio.project.rows import State
from tests.support.clips import write_images
from tests.support.projects import RING, SPOT, apply, dump, masks_by_number, new_lesion, paint


def exported(context, **options):
    return chosen_frames(context.project, context.row, ExportOptions(**options)).tolist()


def test_a_verdict_on_a_finding_checks_no_frame_and_leaves_other_lesions_alone(reviewed):
    before = dump(reviewed.project)
    apply(reviewed, marks.accept(reviewed, [Finding(10, 14, 12, 1)]))
    apply(reviewed, marks.reject(reviewed, [Finding(0, 4, 2, 1), Finding(20, 29, 22, 1)]))
    after = dump(reviewed.project)
    assert (after["frames"], after["masks"]) == (before["frames"], before["masks"])
    assert exported(reviewed) == [2, 3, 5]
    assert exported(reviewed, predicted=True) == [2, 3, 5, *range(7, 20)]
    paint(reviewed, 12, SPOT)
    assert list(masks_by_number(reviewed.project, reviewed.row.uuid, 12)) == [3], (
        "the accepted lesion"
    )


def test_changing_a_verdict_drops_a_lesion_that_held_nothing_else(context):
    apply(context, marks.accept(context, [Finding(10, 14, 12, 1)]))
    apply(context, marks.reject(context, context.project.marks(context.row.uuid)))
    assert not context.project.lesions(context.row.uuid)
    assert [mark.kind for mark in context.project.marks(context.row.uuid)] == ["rejected"]


def test_a_sighted_lesion_never_counts_as_polyp_free(context):
    with pytest.raises(UserError, match="first frame before"):
        marks.sight(context, 5, is_first=False)
    apply(context, review.mark(context, range(12), State.NO_POLYP))
    apply(context, marks.sight(context, 10, is_first=True)[1])
    apply(context, marks.sight(context, 19, is_first=False)[1])
    apply(context, review.mark(context, range(15), State.NO_POLYP))
    for index in range(30):
        apply(context, review.confirm_empty(context, index, "m"))
    assert exported(context, predicted=True) == [*range(10), *range(20, 30)]


def test_marks_follow_their_lesion_through_split_merge_and_delete(context):
    project, recording = context.project, context.row.uuid
    apply(context, marks.accept(context, [Finding(10, 20, 12, 1)]))
    apply(context, lesions.split(project, project.lesions(recording)[0], 15))
    assert sorted(project.spans(recording).values()) == [(10, 14, 0), (15, 20, 0)]
    apply(context, lesions.merge(project, *project.lesions(recording)))
    assert list(project.spans(recording).values()) == [(10, 20, 0)]
    apply(context, lesions.delete(project, *project.lesions(recording)))
    assert not project.marks(recording)


def test_poor_stretches_can_be_left_out_of_an_export(reviewed):
    apply(reviewed, marks.mark_poor(reviewed, [("blurred", 3, 4)]))
    assert (exported(reviewed), exported(reviewed, skip_poor=True)) == ([2, 3, 5], [2, 5])


def test_propagated_frames_are_exported_only_when_asked_for(context):
    lesion = new_lesion(context)
    paint(context, 10, RING, lesion.uuid)
    outlines = [Outline(index, pack(RING), 0, None) for index in (9, 11)]
    apply(context, store_outlines(context, lesion.uuid, outlines, "m"))
    assert (exported(context), exported(context, propagated=True)) == ([10], [9, 10, 11])


def test_the_report_is_one_page_that_says_what_was_not_reviewed(reviewed, tmp_path, cli):
    apply(reviewed, marks.set_landmark(reviewed, "caecum", 1))
    with pytest.raises(UserError, match="after the caecum"):
        marks.set_landmark(reviewed, "exit", 0)
    apply(reviewed, marks.set_landmark(reviewed, "exit", 26))
    assert cli("report", reviewed.project.path, "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out/Müller 1.html").read_text(encoding="utf-8")
    facts = dict(re.findall(r"<th>(.*?)</th><td>(.*?)</td>", page))
    assert (facts["Withdrawal time"], facts["Frames: unreviewed"], facts["Paris"]) == (
        "0:01",
        "26",
        "0-Is",
    )
    assert (
        facts["Analysed by the model"].startswith("0 of 30")
        and "mast-dinov2-small" in facts["Model"]
    )
    assert "&lt;b&gt;Frau" in page and "<b>" not in page and "Not a medical device" in page
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    assert [Image.open(io.BytesIO(base64.b64decode(s.split(",")[1]))).size for s in sources] == [
        (144, 96)
    ] * 2


@pytest.mark.slow
def test_evaluate_scores_clicks_propagation_the_review_and_findings(
    tmp_path, cli, segmenter, sam_folder
):
    with open_recording(resource(DEMO)) as demo:
        pictures, field = (
            [demo.read(DEMO_POLYP_FRAME + i) for i in range(3)] + [demo.read(0)],
            demo.field_of_view(),
        )
    truths = [segmenter.analyse(picture, field, None).prediction.mask() for picture in pictures]
    for truth in truths:
        truth[:, 555:] = False  # so that the model is wrong in the same way throughout
    write_images(
        tmp_path / "set/a/images", {f"{i}.png": picture for i, picture in enumerate(pictures)}
    )
    write_images(tmp_path / "set/a/masks", {f"{i}.png": truth for i, truth in enumerate(truths)})

    def figures(task, *more):
        return next(
            iter(
                json.loads(
                    cli("evaluate", tmp_path / "set", "--task", task, "--json", *more)[1]
                ).values()
            )
        )

    clicks = figures("clicks", "--sam", sam_folder, "--frames", 1)
    assert len(clicks["dice_by_click"]) == len(clicks["sam_alone_dice_by_click"]) == 5
    assert clicks["dice_by_click"][-1] > clicks["model_alone_dice"] + 0.05
    carried = figures("propagate", "--checked", 1)
    assert (carried["polyp_frames"], carried["false_alarm_rate"]) == (2, 0)
    assert carried["dice"] > carried["model_alone_dice"] + 0.05
    curve = figures("review")["curve"]
    assert curve[-1][1] > curve[0][1]
    assert (
        figures("findings").items() >= {"polyps": 1, "polyps_found": 1, "false_findings": 0}.items()
    )
