import csv

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from precnet_keras.anomalies.events import ScoredFrame
from precnet_keras.anomalies.labels import accuracy, read_labels
from precnet_keras.anomalies.report import Report
from precnet_keras.data_utils import InputError

NAMES = ["04.mp4", "día/b.MP4", "quiet.mp4"]


def read(tmp_path, text, encoding="utf-8", names=NAMES):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_labels(tmp_path / "labels.csv", names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "recording,first,last\n04.mp4,3,9\n04.mp4,20,1200\ndía/b.MP4,0,5\n",
        "sep=;\r\nGate;;\r\nRecording;First;Last;\r\n4;3,0;9\r\n;;\r\n4;20;1.200\r\ndía\\b;0;5\r\nquiet;;",
        'note\t last \trecording\tfirst\n"a\tb"\t9\t04\t3\n\t"1,200"\t04.MP4\t20.0\n\t5\tDÍA/b.mp4\t0\n\n',
    ],
)
def test_labels_are_read_as_spreadsheets_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == {
        NAMES[0]: [(3, 9), (20, 1200)],
        NAMES[1]: [(0, 5)],
        NAMES[2]: [],
    }


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("05.mp4,1,2", "line 2: '05.mp4' is none of the recordings a.mp4, a.avi"),
        ("a,1,2", "could be any of"),
        (",1,2", "none of"),
        ("a.mp4,9,3", "comes before"),
        *((f"a.mp4,{bad},9000", "frame number") for bad in ("", "-1", "1.5", "0:30", "3.000")),
    ],
)
def test_a_row_that_is_wrong_or_unclear_is_refused(tmp_path, row, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, f"recording,first,last\n{row}\n", names=["a.mp4", "a.avi"])


def test_a_file_without_the_columns_is_refused(tmp_path):
    with pytest.raises(InputError, match="recording, first, last"):
        read(tmp_path, "04.mp4,3,9\n")


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_accuracy_is_that_of_its_definitions_even_with_ties(odd, usual):
    auc = np.mean([(np.sign(one - other) + 1) / 2 for one in odd for other in usual])
    precisions = [sum(x >= level for x in odd) / sum(x >= level for x in odd + usual) for level in odd]
    found = accuracy(odd + usual, [True] * len(odd) + [False] * len(usual))
    assert found == pytest.approx((auc, np.mean(precisions)))


@given(st.lists(st.text(" \xa0\u202f\u200c'\"=-@,;.0aAe\u0301é\udce9\udce8", min_size=1), unique=True))
@example(["=a.mp4", "'=a.mp4", "a b", "a\xa0b", "a", " a", "a ", "caf\udce9", "caf\udce8", "two\nlines"])
def test_every_name_that_a_table_holds_is_accepted_back(tmp_path_factory, names):
    names, folder = [name for name in names if name.strip()], tmp_path_factory.mktemp("names") / "out"
    with Report(folder, live=False) as report:
        for number, name in enumerate(names):
            report.add_frame(ScoredFrame(number, None, 0.0, 0.0, name))
    with (folder / "surprise.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["recording"], row["frame"], row["frame"]) for row in csv.DictReader(file)]
    assert not any(name.lstrip().startswith(("=", "-", "@")) for name, *_ in rows)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("recording", "first", "last"), *rows])
    assert read_labels(folder / "labels.csv", names) == {name: [(n, n)] for n, name in enumerate(names)}


@pytest.mark.parametrize(
    ("recording", "typed"),
    [
        ("cafe\u0301.mp4", "caf\xe9.mp4"),
        ("caf\xe9.mp4", "CAFE\u0301"),
        ("Screen 9.41\u202fAM.mov", "Screen 9.41 AM"),
        ("-1.mp4", "'-1"),
        ("-1.mp4", "-1.mp4"),
    ],
)
def test_a_name_may_be_typed_in_another_form(tmp_path, recording, typed):
    labels = read(tmp_path, f"recording,first,last\n{typed},1,2\n", names=[recording, "other.mp4"])
    assert labels == {recording: [(1, 2)], "other.mp4": []}


@pytest.mark.parametrize(("name", "words"), [("", "it is a folder"), ("absent.csv", "No such file")])
def test_labels_that_cannot_be_read_are_refused_with_the_cause(tmp_path, name, words):
    with pytest.raises(InputError, match=f"labels cannot be read from .*{name}: {words}"):
        read_labels(tmp_path / name, NAMES)
