import os
import resource
import signal

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.training import Diverged
from tests.support.training import Watched, contents, train_small, variables, weights
from tests.training import kills


def test_ctrl_c_and_sigterm_save_and_the_run_goes_on_exactly(data, unbroken, tmp_path):
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    lines = []

    def interrupt(count, *_):  # The first batch is read before any step.
        if count == 1:
            os.kill(os.getpid(), signal.SIGINT)

    with Watched(data, interrupt) as frames, pytest.raises(KeyboardInterrupt):
        train_small(frames, tmp_path, report=lines.append)
    assert lines[-1].startswith("Saved at step 1 of 9.")

    def terminate(line):
        if line.startswith("Step 6"):
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        train_small(data, tmp_path, report=terminate)
    run = train_small(data, tmp_path, report=lines.append)
    assert "Resuming from step 6 of 9." in lines
    np.testing.assert_array_equal(variables(tmp_path), variables(unbroken.folder))
    ours, theirs = (np.array([e[2:-1] for e in each.history], float) for each in (run, unbroken))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    assert handlers == (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))


def test_nan_stops_the_run_and_keeps_the_good_model(data, tmp_path):
    lines = []

    def poison(_, __, clip):
        return clip + np.inf if lines and lines[-1].startswith("Step 3") else clip

    with Watched(data, poison) as frames, pytest.raises(Diverged, match=r"at step 4: .* from step 3\."):
        train_small(frames, tmp_path, report=lines.append)
    assert np.isfinite(weights(pk.load_model(tmp_path))).all() and np.isfinite(variables(tmp_path)).all()


def test_footage_that_fails_to_read_gives_its_own_error(data, tmp_path):
    def fail(count, *_):
        if count > 8:
            raise InputError("X_train.hkl is damaged near frame 7")

    with (
        Watched(data, fail) as frames,
        pytest.raises(InputError, match=r"^X_train.hkl is damaged near frame 7$"),
    ):
        train_small(frames, tmp_path)


def test_a_save_that_runs_out_of_room_leaves_the_one_before_whole(data, tmp_path):
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), {}

    def fill(line):
        if line.startswith("Step 6"):
            before.update(contents(tmp_path))
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))

    try:
        with pytest.raises(InputError, match=r"Could not write .*: File too large\..*make room"):
            train_small(data, tmp_path, report=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "checkpoint.npz" in before and contents(tmp_path) == before


@pytest.mark.slow
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    kills.check(tmp_path, kills=2)
