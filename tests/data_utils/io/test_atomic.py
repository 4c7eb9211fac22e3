import errno
import os
import shutil
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

from precnet_keras.data_utils import Clip, Frame, FrameSet, InputError, open_data, write_set
from precnet_keras.data_utils.io.atomic import refuse_existing, scratch_folder, staged
from tests.support.footage import assert_refused, noise, numbered


def test_a_file_that_appears_meanwhile_is_left_and_the_work_is_kept(tmp_path):
    path = tmp_path / "a.gif"
    with pytest.raises(InputError, match=r"a\.gif already exists.*a-2\.gif"), staged(path) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "a.gif": "theirs",
        "a-2.gif": "ours",
    }
    with staged(path, replace=True) as draft:
        draft.write_text("newer")
    assert path.read_text() == "newer"


@pytest.mark.parametrize("taken", ["X_train.hkl", "sources_train.hkl"])
def test_a_set_whose_name_is_taken_meanwhile_is_kept_as_a_set(tmp_path, taken):
    def frames():
        yield from (Frame(pixels, index) for index, pixels in enumerate(numbered(3)))
        (tmp_path / taken).write_text("theirs")

    with pytest.raises(InputError, match=r"X_train-2\.hkl"):
        write_set(tmp_path, "train", [Clip("a", frames())])
    assert (tmp_path / taken).read_text() == "theirs"
    with FrameSet(tmp_path / "X_train-2.hkl") as kept:
        np.testing.assert_array_equal(kept.read_stored(0, 3), numbered(3))


@pytest.mark.parametrize(
    ("name", "cause"), [("file/deeper/a.gif", "not a folder"), (f"new/{'a' * 300}.gif", "too long")]
)
def test_an_output_that_cannot_be_written_is_refused_at_once(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=f"cannot be written.*{cause}"):
        refuse_existing(tmp_path / name)
    refuse_existing(tmp_path / "new/folder/a.gif")
    assert os.listdir(tmp_path) == ["file"]


def test_a_read_only_folder_is_refused_before_the_footage_is_read(precnet, tmp_path, out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "mkdir", refuse)
    assert_refused(precnet("prepare", tmp_path / "absent.mp4", "--out", out), out, "Read-only")


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), RuntimeError("saved_model.pb; No space left on device")]
)
def test_a_full_disk_is_named_whichever_library_meets_it(tmp_path, error, monkeypatch):
    path = tmp_path / "new" / "model.onnx"
    with pytest.raises(OSError) as caught, staged(path):
        raise error
    assert str(caught.value) == f"Could not write {path}: No space left on device."

    def room(folder):
        return SimpleNamespace(free=0 if folder == tempfile.gettempdir() else 10**9)

    monkeypatch.setattr(shutil, "disk_usage", room)
    with pytest.raises(OSError, match="Set TMPDIR"), staged(path):
        raise error
    assert not os.listdir(tmp_path)


def test_a_full_disk_is_named_by_the_path_that_the_user_knows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    full = OSError(errno.ENOSPC, "full")
    with pytest.raises(OSError, match="write outer: No space"), staged("outer") as draft, staged(draft / "a"):
        raise full
    with pytest.raises(OSError, match="write other: No space"), staged("outer"), staged("other"):
        raise full
    with pytest.raises(OSError, match="write outer: No space"), scratch_folder(), staged("outer"):
        raise full
    with pytest.raises(OSError, match="TMPDIR"), staged("outer"), scratch_folder() as at, staged(at / "a"):
        raise full
    assert not os.listdir(tmp_path)


def test_footage_too_large_for_the_temporary_folder_says_so(tmp_path):
    resource = pytest.importorskip("resource")
    np.save(tmp_path / "a.npy", noise(20, 128, 160))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
    try:
        with pytest.raises(OSError, match=r"temporary folder.*TMPDIR"), open_data(tmp_path / "a.npy"):
            pass
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
