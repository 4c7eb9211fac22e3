"""From a traced step to an ONNX graph that ONNX Runtime runs quickly.

That runtime fuses little, and is slow to broadcast along a short last axis. So warps and changes of size
become its own operations, and what lies between them is computed with the channels first.
"""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper, numpy_helper

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import hard_sigmoid
from precnet_keras.layers.fast_conv.mode import unfused
from precnet_keras.layers.fast_conv.winograd import denoised
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.replaceable import replacing
from precnet_keras.layers.resampling import from_patches, halve, stored
from precnet_keras.layers.warping.maps import enlarge, shrink

_OPSET = 17
# TensorFlow lacks these operations of ONNX, so unused ones hold their places. Their defaults suit us.
_STAND_INS = {"AdjustSaturation": "GridSample", "Digamma": "HardSigmoid"}
_SHORT = 16  # A last axis stays where it is if it is longer than this, and than the axis before it.
_POINTWISE = {
    *("Abs", "Add", "And", "Cast", "Div", "Exp", "Floor", "Greater", "IsNaN", "Less", "Log", "Max", "Min"),
    *("Mul", "Neg", "Not", "Or", "Pow", "Relu", "Sigmoid", "Sqrt", "Sub", "Tanh", "Where"),
}


def converted(step: Any) -> onnx.ModelProto:
    """The ONNX model of a `tf.function` whose inputs have fixed shapes."""
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")  # or it copies the graph before every pass
    handlers: Any = {name: (_renamed, []) for name in _STAND_INS} | {"SelectV2": (_where, [])}
    handlers |= dict.fromkeys(("Square", "Mul"), (_power, []))
    own: dict[Any, Any] = {warp: _sampling, shrink: halve, enlarge: _enlarged, from_patches: _depth_to_space}
    own[hard_sigmoid] = lambda x: tf.raw_ops.Digamma(x=x)
    with replacing(own | dict.fromkeys((stored, denoised), lambda x: x)), unfused():
        model, _ = tf2onnx.convert.from_function(
            step, step.input_signature, _OPSET, custom_op_handlers=handlers
        )
    if lacking := sorted(
        {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, _OPSET)}
    ):
        raise InputError(f"ONNX has no operation {', '.join(lacking)}. Export this model as a SavedModel.")
    if any(node.op_type == "GridSample" for node in model.graph.node):  # Other networks are mostly products.
        _ChannelsFirst(model).rewrite()
    return model


def _sampling(x: tf.Tensor, flow: tf.Tensor) -> tf.Tensor:
    """A warp in `GridSample`'s terms."""
    _, height, width, _ = x.shape
    rows, columns = np.indices((height, width), "float32")[:, None, ..., None]
    # The grid is kept inside the map, because the runtime is quick only with its default padding, by zeros.
    grid = [
        tf.clip_by_value(shift * (2 / side) + ((2 * place + 1) / side - 1), 1 / side - 1, 1 - 1 / side)
        for shift, place, side in ((flow[..., 1:], columns, width), (flow[..., :1], rows, height))
    ]
    sampled = tf.raw_ops.AdjustSaturation(images=tf.transpose(x, (0, 3, 1, 2)), scale=tf.concat(grid, -1))
    return tf.transpose(sampled, (0, 2, 3, 1))


def _enlarged(x: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(x, (2 * x.shape[1], 2 * x.shape[2]))


def _depth_to_space(x: tf.Tensor, side: int) -> tf.Tensor:
    return tf.nn.depth_to_space(x, side) if side > 1 else x


def _where(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx would multiply each side by the condition, which lets a NaN on the other side through."""
    node.type = "Where"
    node.attr.clear()
    if graph.get_dtype(node.output[0]) == onnx.TensorProto.BOOL:  # The runtime has no `Where` for those.
        condition, chosen, otherwise = node.input
        opposite = graph.make_node("Not", [condition]).output[0]
        sides = (graph.make_node("And", [*pair]) for pair in ((condition, chosen), (opposite, otherwise)))
        node.type = "Or"
        graph.replace_inputs(node, [each.output[0] for each in sides])


def _power(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx loses a tensor's shape if it moves a transpose past the tensor's product with itself."""
    if len(set(node.input)) == 1:
        two = np.array(2, helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0])))
        node.type = "Pow"
        graph.replace_inputs(node, [node.input[0], graph.make_const(f"{node.name}/two", two).output[0]])
    node.attr.clear()


def _renamed(graph: Any, node: Any, *_: Any) -> None:
    node.type = _STAND_INS[node.type]
    node.attr.clear()


class _ChannelsFirst:
    """Rewrites a graph so that a tensor's last axis comes first, in every node where that is simple.

    Transposes are put in wherever such a node meets another kind, an input or an output.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph, self.numbers = model.graph, itertools.count()
        self.nodes: list[onnx.NodeProto] = []
        for loop in (node for node in self.graph.node if node.op_type == "Loop"):  # Inference stops at one.
            carried = helper.get_node_attr_value(loop, "body").input[2:]
            self.graph.value_info.extend(map(helper.make_value_info, loop.output, (x.type for x in carried)))
        known = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        self.constants = {each.name: numpy_helper.to_array(each) for each in self.graph.initializer}
        self.shapes = {name: list(value.shape) for name, value in self.constants.items()} | {
            each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
            for each in (*known.input, *known.value_info, *known.output)
            if each.type.tensor_type.HasField("shape")  # or even its rank is unknown, and it is no scalar
        }
        self.views: dict[str, tuple[str, list[int]]] = {}  # tensors that are a transpose of another one
        self.made: set[str] = set()

    def rewrite(self) -> None:
        for node in self.graph.node:
            if node.op_type == "Transpose":
                self.views[node.output[0]] = self.view(node.input[0], node.attribute[0].ints)
            elif not self.turn(node):
                for name in node.input:
                    self.restore(name)
                self.nodes.append(node)
        for output in self.graph.output:
            self.restore(output.name)
        read = {name for node in self.nodes for name in node.input} | {x.name for x in self.graph.output}
        constants = [numpy_helper.from_array(x, name) for name, x in self.constants.items() if name in read]
        inputs, outputs = self.graph.input, self.graph.output
        self.graph.CopyFrom(helper.make_graph(self.nodes, self.graph.name, inputs, outputs, constants))

    def turn(self, node: onnx.NodeProto) -> bool:
        """Add the node in its turned form, if it has one."""
        kind, (first, *others) = node.op_type, node.input or [""]
        before, after = self.shapes.get(first), self.shapes.get(node.output[0])
        if before is None or not after or 0 in after or 0 in before:  # 0 is a side that is not known
            return False
        if after[-1] > max([_SHORT, *after[-2:-1]]):
            return False
        rank, given = len(after), [self.constants[name] for name in others if name in self.constants]
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        order = np.roll(np.arange(rank), 1)
        if kind in (*_POINTWISE, "Concat"):
            if not all(name in self.shapes and 0 not in self.shapes[name] for name in others):
                return False
            others = [self.other_form(name, rank) for name in others]
        elif len(given) < len(others):
            return False
        elif kind in ("Reshape", "Squeeze", "Unsqueeze") and before[-1:] == after[-1:]:
            kind, others, settings = "Reshape", [self.constant(np.take(after, order))], {}
        elif len(before) != rank:
            return False
        elif kind == "Slice" and len(others) > 2:
            others[2] = self.constant((given[2] + 1) % rank, given[2].dtype)
        elif kind == "Pad":
            others[0] = self.constant(given[0].reshape(2, rank)[:, order].ravel())
        elif kind == "ReduceSum" and others:
            others[0] = self.constant((given[0] + 1) % rank)
        elif kind != "Split" and not (kind.startswith("Reduce") and "axes" in settings):
            return False
        if kind in ("Concat", "Split"):
            settings["axis"] = (settings.get("axis", 0) + 1) % rank
        if "axes" in settings:
            settings["axes"] = [(axis + 1) % rank for axis in settings["axes"]]
        inputs = [self.other_form(first, len(before) if kind == "Reshape" else rank), *others]
        outputs = [f"{name}/turned" for name in node.output]
        self.views |= {name: (f"{name}/turned", [*range(1, rank), 0]) for name in node.output}
        self.nodes.append(helper.make_node(kind, inputs, outputs, **settings))
        return True

    def view(self, name: str, order: Sequence[int]) -> tuple[str, list[int]]:
        """A tensor that is really computed, and the transpose of it that equals this transpose of `name`."""
        source, first = self.views.get(name, (name, range(len(order))))
        return source, [first[axis] for axis in order]

    def other_form(self, name: str, rank: int) -> str:
        """A tensor with its last axis first, after it has been given `rank` axes, as broadcasting would."""
        shape, turned = self.shapes[name], f"{name}/turned_{rank}"
        if not shape:
            return name
        if len(shape) < rank:
            grown = self.constant([shape[-1], *[1] * (rank - len(shape)), *shape[:-1]])
            return self.once("Reshape", [self.other_form(name, len(shape)), grown], turned)
        source, order = self.view(name, [rank - 1, *range(rank - 1)])
        return source if order == sorted(order) else self.transposed(source, order, np.roll(shape, 1), turned)

    def restore(self, name: str) -> None:
        """Compute a tensor as the original graph had it."""
        if name in self.views:
            self.transposed(*self.views[name], self.shapes.get(name, [0]), name)

    def transposed(self, source: str, order: list[int], shape: Any, output: str) -> str:
        """If only axes of length 1 move, it is a reshape, which the runtime does not copy or undo."""
        moved = [axis for axis, side in zip(order, shape, strict=False) if side != 1]
        if 0 not in shape and moved == sorted(moved):
            return self.once("Reshape", [source, self.constant(shape)], output)
        return self.once("Transpose", [source], output, perm=order)

    def once(self, kind: str, inputs: list[str], output: str, **settings: Any) -> str:
        if output not in self.made:
            self.made.add(output)
            self.nodes.append(helper.make_node(kind, inputs, [output], **settings))
        return output

    def constant(self, values: Any, dtype: Any = "int64") -> str:
        name = f"turned/{next(self.numbers)}"
        self.constants[name] = np.array(values, dtype)
        return name
