import errno
from pathlib import Path

from polypstudio.project.queries import ProjectReader
from polypstudio.project.rows import SIGHTED, Change, Lesion, Mark, RowChange
from tests.support.clips import write_video
from tests.support.projects import add_recording, apply


def test_the_rows_that_a_report_reads_grow_in_step_with_its_lesions(
    context, tmp_path, cli, monkeypatch
):
    read, real = [], ProjectReader.query

    def query(*arguments):
        rows = real(*arguments)
        read.append(1 + len(rows))
        return rows

    def rows_read(numbers):
        uuid, rows = context.row.uuid, []
        for n in numbers:
            rows.append(Lesion(f"l{n}", uuid, n, "#76ff03"))
            rows.append(Mark(f"m{n}", uuid, SIGHTED, n % 30, n % 30, n % 30, f"l{n}", ""))
        apply(context, Change("add", tuple(RowChange(None, row) for row in rows)))
        read.clear()
        out = tmp_path / str(numbers.stop)
        assert cli("report", context.project.path, "--out", out)[0] == 0
        assert next(out.iterdir()).read_bytes().count(b"<img") == numbers.stop - 1
        return sum(read)

    monkeypatch.setattr(ProjectReader, "query", query)
    few = rows_read(range(1, 51))
    assert rows_read(range(51, 201)) <= 4 * few


def test_a_full_disk_leaves_no_cut_off_page(reviewed, tmp_path, cli, monkeypatch):
    add_recording(reviewed.project, write_video(tmp_path / "second.mp4", 3))
    real = Path.write_text

    def write_text(path, text, **options):
        real(path, text[:100] if path.stem == "second" else text, **options)
        if path.stem == "second":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", write_text)
    code, _, error = cli("report", reviewed.project.path, "--out", tmp_path / "out")
    assert code == 2 and "No space left" in error and len(error.splitlines()) == 1
    assert not (tmp_path / "out").exists()
