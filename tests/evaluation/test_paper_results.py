import pytest

import precnet_keras as pk
from precnet_keras.evaluation.paper_results import check_copy_last, depth_rows
from tests.support.scoring import SIZE, noise, repeat_last, store


def caltech(folder, count, size=(128, 160), complete=True):
    return store(folder, noise(count, size), notes={"dataset": "caltech", "complete": complete})


def test_the_full_set_gets_the_papers_rows_and_its_data_is_checked(tmp_path):
    report = pk.evaluate(repeat_last, caltech(tmp_path, 11))
    row = next(line for line in str(report).splitlines() if line.startswith("Paper: PreCNet, KITTI"))
    assert row.split()[3:6] == ["0.00205", "28.4", "0.929"]
    assert report.to_dict()["matches_paper"] is False
    assert "Data check FAILED" in report.to_markdown()


def test_multi_frame_gets_the_papers_horizons(tmp_path):
    report = pk.evaluate(repeat_last, caltech(tmp_path, 25), "multi-frame")
    assert report.paper[1].points("psnr") == {1: 28.5, 3: 23.4, 6: 20.2, 9: 18.4, 12: 17.2, 15: 16.3}
    assert "| 15 | - / 17.5 / 0.54 | - / 16.3 / 0.53 | - / 17.4 / 0.56 |" in report.to_markdown()
    assert report.matches_paper is None


@pytest.mark.parametrize(
    ("made", "overlap", "reason"),
    [
        ({"complete": False}, False, "only part"),
        ({"size": SIZE}, False, "128x160"),
        ({}, True, "other clips"),
    ],
)
def test_other_clips_are_not_compared(tmp_path, made, overlap, reason):
    report = pk.evaluate(repeat_last, caltech(tmp_path, 11, **made), overlap=overlap)
    assert (report.paper, report.matches_paper) == ((), None)
    assert reason in report.notes[-1]


def test_the_data_check_allows_for_rounding_only():
    def matches(*scores):
        return check_copy_last(dict(zip(("mse", "psnr", "ssim"), scores, strict=True)))[0]

    assert matches(0.007954, 23.16, 0.7794)
    for wrong in ((0.0081, 23.2, 0.779), (0.00795, 23.4, 0.779), (0.00795, 23.2, 0.762)):
        assert not matches(*wrong)


def test_the_papers_rows_need_the_whole_test_set():
    notes = {"dataset": "kitti-eigen", "split": "test", "complete": True}
    assert depth_rows(notes)[0]["Paper: standard"]["abs_rel"] == 0.138
    assert depth_rows(notes | {"split": "val"}) == ({}, [])
