import os
import sys

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.backend.current import BACKEND
from precnet_keras.backend.policy import Plan, plan
from precnet_keras.cli import quiet
from precnet_keras.layers import Convolution
from precnet_keras.layers.fast_conv.algorithms import Direct
from tests.support.models import noise

needs_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow")
LARGE, SMALL = (128, 160), (32, 32)


@pytest.fixture(scope="module")
def networks():
    return {
        "narrow": pk.build_model("precnet_tiny").network,
        "wide": pk.build_model("precnet_small").network,
        "frugal": pk.build_model("precnet_small", recompute=True).network,
        "elementwise": pk.build_model("precnet_motion", widths=(4, 4)).network,
    }


@needs_tensorflow
@pytest.mark.parametrize(
    ("name", "arguments", "want"),
    [
        ("narrow", ("stream",), Plan(True, False, 1)),
        ("wide", ("stream",), Plan(True, True, 1)),
        ("narrow", ("predict", SMALL), Plan(False, False, 20)),
        ("wide", ("predict", LARGE), Plan(True, True, 1)),
        ("elementwise", ("predict", LARGE), Plan(True, True, 1)),
        ("elementwise", ("train", SMALL), Plan(False, False, None)),
        ("narrow", ("train", SMALL), Plan(False, False, None)),
        ("narrow", ("train", SMALL, "auto", False, True), Plan(True, True, None)),
        ("narrow", ("train", LARGE), Plan(True, True, 1)),
        ("wide", ("train", LARGE, False), Plan(False, False, None)),
        ("wide", ("train", LARGE, "auto", True), Plan(False, False, None)),
        ("frugal", ("train", LARGE), Plan(False, False, 1)),
    ],
)
def test_on_a_cpu(networks, name, arguments, want):
    assert plan(networks[name], *arguments) == want


@needs_tensorflow
@pytest.mark.parametrize(("platform", "has_xla"), [("linux", True), ("darwin", False)])
def test_a_gpu_gets_direct_convolutions_and_xla_where_it_has_it(networks, monkeypatch, platform, has_xla):
    monkeypatch.setattr(BACKEND, "accelerator", lambda: "gpu")
    monkeypatch.setattr(sys, "platform", platform)
    for task in ("stream", "predict", "train"):
        assert plan(networks["wide"], task, LARGE)[:2] == (has_xla, False)
    assert not plan(networks["wide"], "train", distributed=True).jit


@needs_tensorflow
def test_an_eager_call_never_takes_the_convolutions_that_need_xla(monkeypatch):
    model, prepared, prepare = pk.build_model("precnet_tiny", widths=(64,)), [], Convolution.prepare
    model.jit_compile = True
    monkeypatch.setattr(Convolution, "prepare", lambda self: prepared.append(prepare(self)) or prepared[-1])
    model(noise(1, 2, 4, 4, 3))
    assert {type(each) for each in prepared} == {Direct}


@needs_tensorflow
def test_the_command_lets_gpu_memory_grow_unless_the_user_says_otherwise(monkeypatch):
    for given, want in (({}, "true"), ({"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "false")):
        monkeypatch.setattr(os, "environ", given)
        quiet.load_keras()
        assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == want


def test_libraries_that_cannot_save_are_refused_before_training(monkeypatch):
    model = pk.build_model("precnet_tiny")
    monkeypatch.setattr(keras, "__version__", "3.16.0")
    monkeypatch.setattr(np, "__version__", "1.26.4")
    with pytest.raises(ValueError, match=r"keras<3\.16"):
        model.compile("adam")


@needs_tensorflow
@pytest.mark.parametrize(("asked", "compiles"), [("auto", True), (False, False)])
def test_a_network_that_trains_without_xla_still_predicts_with_it(monkeypatch, asked, compiles):
    import tensorflow as tf

    model = pk.build_model("precnet_tiny", widths=(2,))
    monkeypatch.setattr(type(model.network.cell), "elementwise", True)
    model.compile("adam", jit_compile=asked)
    assert not model.jit_compile
    for step in (model.predict_step, model.test_step):
        graph = tf.function(step).get_concrete_function((noise(1, 2, 4, 4, 3),)).graph
        assert any("_XlaMustCompile" in each.node_def.attr for each in graph.get_operations()) == compiles
