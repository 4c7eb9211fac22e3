import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest


def test_a_users_files_run_before_the_command(precnet, tmp_path, out):
    (tmp_path / "first.py").write_text("print('first')")
    (tmp_path / "second.py").write_text(
        f"import numpy\nnumpy.save({str(tmp_path / 'made.npy')!r}, numpy.zeros((12, 8, 8), 'u1'))"
    )
    imports = ("--import", tmp_path / "first.py", "--import", tmp_path / "second.py")
    outcome = precnet("prepare", tmp_path / "made.npy", "--out", out, *imports)
    assert outcome.status == 0 and outcome.out.startswith("first\n")
    assert np.load(tmp_path / "made.npy").shape == (12, 8, 8)
    missing = precnet("prepare", "x", "--out", out, "--import", tmp_path / "none.py")
    assert (missing.status, missing.err) == (1, f"precnet: {tmp_path / 'none.py'} does not exist.\n")


def test_sigterm_unwinds_and_leaves_nothing(tmp_path, out):
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.uint8, (10**7, 8, 8))
    command = [sys.executable, "-m", "precnet_keras", "prepare", tmp_path / "long.npy", "--out", out]
    with subprocess.Popen([*command, "--size", "8x8"], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(out.glob(".partial-*/X_train.hkl")):
            time.sleep(0.05)
        process.terminate()
        assert (process.communicate()[1], process.returncode) == ("precnet: terminated\n", 143)
    assert not out.exists()


@pytest.mark.slow
def test_the_libraries_print_nothing_whatever_log_level_is_set(tmp_path):
    """oneDNN is on by default where there is AVX-512, and announces itself at every level."""
    settings = {"TF_ENABLE_ONEDNN_OPTS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    command = [sys.executable, "-m", "precnet_keras", "export", tmp_path / "none", "--out", tmp_path / "a"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["precnet:"]


@pytest.mark.parametrize("earlier", [False, True])
def test_training_into_a_read_only_folder_is_refused_by_name(precnet, data, out, earlier, monkeypatch):
    def refusing(function):
        def call(path, *arguments, **options):
            if str(path).startswith(f"{out}{os.sep}"):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            return function(path, *arguments, **options)

        return call

    out.mkdir()
    for name in ("mkdir", "open"):  # Permissions would not stop the superuser.
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    run = out if earlier else out / "run"
    outcome = precnet("train", data, "--out", run, "--preset", "precnet_tiny", "--steps", 1)
    assert (outcome.status, outcome.err) == (1, f"precnet: {run} cannot be written: Permission denied.\n")
    assert not os.listdir(out)


def test_an_error_of_the_system_gives_the_file_and_the_cause_in_words(precnet, out):
    outcome = precnet("prepare", "a" * 300, "--out", out)
    assert outcome.status == 1 and "a" * 300 in outcome.err and "Errno" not in outcome.err
