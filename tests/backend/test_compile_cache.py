"""Most checks need a fresh process, since XLA reads its settings once."""

import os
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.backend import compile_cache
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils import InputError

pytestmark = pytest.mark.slow

PROGRAM = """
import os, numpy as np, keras
import precnet_keras as pk
before = os.environ.get("TF_XLA_FLAGS")
keras.utils.set_random_seed(0)
if keras.backend.backend() == "jax":
    import jax
    assert jax.config.jax_compilation_cache_dir is None
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
stream = pk.Stream(pk.build_model("precnet", widths=[2]))
print(stream.observe(np.ones((4, 4, 3))).sum())
assert os.environ.get("TF_XLA_FLAGS") == before
"""
BACKENDS = ["tensorflow", pytest.param("jax", marks=pytest.mark.thorough)]


def results(cache, copies=1, **settings):
    """What the program prints, when several copies of it run at once."""
    env = os.environ | {"PRECNET_CACHE": str(cache)} | settings
    command = [sys.executable, "-c", PROGRAM]
    running = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(copies)]
    printed = {float(each.communicate()[0]) for each in running}
    assert not any(each.returncode for each in running)
    return printed


def entries(cache):
    return {path.name: path.read_bytes() for path in (cache / "compiled").iterdir()}


@pytest.mark.parametrize("backend", BACKENDS)
def test_programs_are_shared_reused_and_replaced_when_damaged(tmp_path, backend):
    pytest.importorskip(backend)
    cache = tmp_path / "a cache"
    [answer] = results(cache, 2, KERAS_BACKEND=backend)
    stored = entries(cache)
    assert stored and stat.S_IMODE((cache / "compiled").stat().st_mode) == 0o700

    program = max(stored, key=lambda name: len(stored[name])).split(".", 2)[2]
    damaged = {name for name in stored if name.endswith(program)}
    for name in damaged:
        before = (entry := cache / "compiled" / name).stat()
        entry.write_bytes(stored[name][::-1])
        os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))  # as when a disk fails
    untouched = {
        path: path.stat().st_ino for path in (cache / "compiled").iterdir() if path.name not in damaged
    }
    assert results(cache, KERAS_BACKEND=backend) == {answer}
    now = entries(cache)
    assert {name.split(".", 2)[2] for name in now} == {name.split(".", 2)[2] for name in stored}
    assert not any(stored[name][::-1] in now.values() for name in damaged)
    assert all(path.stat().st_ino == number for path, number in untouched.items())  # The rest were found.


@pytest.mark.skipif(not BACKEND.keeps_traces, reason="needs TensorFlow")
def test_a_command_keeps_its_trace_for_the_same_network_alone_and_never_with_the_users_code(tmp_path, pan):
    np.save(tmp_path / "clip.npy", frames := pan(20)[:, :8, :8])
    (tmp_path / "mine.py").touch()
    counts = []
    for activation, seed, more in [
        ("tanh", 0, []),
        ("tanh", 1, []),
        ("relu", 1, []),
        ("elu", 1, ["mine.py"]),
    ]:
        keras.utils.set_random_seed(seed)
        model = pk.build_model("precnet_tiny", widths=[2], LSTM_activation=activation)
        model.save(tmp_path / "m.keras")
        words = [
            "probe",
            "clip.npy",
            "--model",
            "m.keras",
            "--size",
            "8x8",
            "--units",
            "Rtd0",
            "--out",
            "r.npz",
        ]
        command = [sys.executable, "-m", "precnet_keras", *words, *(f"--import={x}" for x in more)]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PRECNET_CACHE": str(tmp_path)}, check=True)
        want = model.network(frames[None], output_mode="Rtd0")[0]
        np.testing.assert_allclose(np.load(tmp_path / "r.npz")["Rtd0"], want, atol=1e-5)
        counts.append(sum("trace_" in name for name in entries(tmp_path)))
        (tmp_path / "r.npz").unlink()
    assert counts == [1, 1, 2, 2]


def test_the_oldest_entries_make_room(tmp_path):
    (tmp_path / "compiled").mkdir(0o700)
    for age in (1, 2, 3):
        (old := tmp_path / "compiled" / f"old{age}").write_bytes(bytes(700_000))
        os.utime(old, (1e9 - age, 1e9 - age))
    results(tmp_path, PRECNET_COMPILE_CACHE_MB="2")
    kept = entries(tmp_path)
    assert {name for name in kept if name.startswith("old")} == {"old1", "old2"}
    assert len(kept) > 2 and sum(map(len, kept.values())) <= 2_000_000


def test_no_home_folder_means_no_cache_and_downloads_name_the_cure(monkeypatch):
    monkeypatch.delenv("PRECNET_CACHE")
    monkeypatch.setattr(Path, "home", mock.Mock(side_effect=RuntimeError("no home")))
    monkeypatch.setattr(compile_cache, "start", compile_cache.start.__wrapped__)
    assert pk.build_model("precnet", widths=[2]).count_params()
    with pytest.raises(InputError, match="Set PRECNET_CACHE"):
        pk.load_model("precnet_kitti")


@pytest.mark.thorough
@pytest.mark.parametrize("reason", ["others can write", "unwritable", "switched off", "the user's own"])
def test_it_runs_without_a_cache(tmp_path, reason):
    store, settings = tmp_path / "compiled", {}
    if reason == "others can write":
        store.mkdir()
        store.chmod(0o777)
    elif reason == "unwritable":  # Permissions would not stop root.
        store.write_text("")
    elif reason == "switched off":
        settings = {"PRECNET_COMPILE_CACHE_MB": "0"}
    else:
        settings = {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={tmp_path / 'own'}"}
    assert len(results(tmp_path, **settings)) == 1
    assert not list(store.glob("*"))
    assert (tmp_path / "own").exists() == (reason == "the user's own")


@pytest.mark.thorough
@pytest.mark.skipif(not BACKEND.keeps_traces, reason="needs TensorFlow")
def test_a_second_run_of_the_default_training_compiles_nothing(tmp_path, pan):
    np.save(tmp_path / "clip.npy", pan(60).repeat(2, axis=1).repeat(2, axis=2))
    command, names = [sys.executable, "-m", "precnet_keras", "train", "clip.npy", "--steps", "2"], []
    for run in ("one", "other"):
        settings = os.environ | {"PRECNET_CACHE": str(tmp_path)}
        subprocess.run([*command, "--out", run], cwd=tmp_path, env=settings, check=True)
        names.append(set(entries(tmp_path)))
    assert names[0] and names[0] == names[1]
