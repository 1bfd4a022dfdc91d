"""Writes a BERT encoder as an ONNX graph, straight from its makers' weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FUSED = "com.microsoft"
SPIKY_SHARE = 0.66  # of the layers, from the first; in both models the later ones have no spikes
Array = NDArray[Any]


def _to_int8(matrix: Array, axis: int, peak: int) -> tuple[Array, Array]:
    scale = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), 1e-12) / peak
    return np.round(matrix / scale).astype(np.int8), scale.astype(np.float32)


class _Bert:
    def __init__(self, weights: Mapping[str, Array], config: Mapping[str, Any], peak: int | None):
        self.weights, self.config, self.peak = weights, config, peak
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Array) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def linear(self, *names: str) -> tuple[str, str, str]:
        """The named layers, side by side: their matrix, its columns' scales if it is int8, and their bias."""
        matrix = np.concatenate([self.weights[f"{name}.weight"] for name in names]).T
        bias = self.constant(np.concatenate([self.weights[f"{name}.bias"] for name in names]))
        if self.peak is None:
            return self.constant(matrix), "", bias
        values, scales = _to_int8(matrix, 0, self.peak)
        return self.constant(values), self.constant(scales.ravel()), bias

    def dense(self, source: str, name: str, *, spiky: bool = False) -> str:
        matrix, scales, bias = self.linear(name)
        if not scales:
            return self.node("Add", self.node("MatMul", source, matrix), bias)
        if not spiky:
            return self.node("DynamicQuantizeMatMul", source, matrix, scales, "", bias, domain=FUSED)
        # One token's spike would set the 8-bit range for all the others, so scale each token by itself.
        peaks = self.node("ReduceMax", source, self.constant(np.array([2])))
        product = self.node("DynamicQuantizeMatMul", self.node("Div", source, peaks), matrix, scales, domain=FUSED)
        return self.node("Add", self.node("Mul", product, peaks), bias)

    def attention(self, state: str, lengths: str, name: str) -> str:
        matrix, scales, bias = self.linear(*(f"{name}.{part}" for part in ("query", "key", "value")))
        attributes = {"domain": FUSED, "num_heads": self.config["num_attention_heads"]}
        if not scales:
            return self.node("Attention", state, matrix, bias, lengths, **attributes)
        values, scale, zero = (f"{name}.{part}" for part in ("values", "scale", "zero"))
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [state], [values, scale, zero]))
        return self.node("QAttention", values, matrix, bias, scale, scales, lengths, zero, **attributes)

    def add_and_norm(self, source: str, skip: str, name: str) -> str:
        gain, bias = (self.constant(self.weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias"))
        # Sum, because onnxruntime would fuse an Add into SkipLayerNormalization, which is far slower on a CPU.
        total = self.node("Sum", source, skip)
        return self.node("LayerNormalization", total, gain, bias, epsilon=self.config["layer_norm_eps"])

    def embeddings(self) -> str:
        table = self.weights["embeddings.word_embeddings.weight"]
        if self.peak is None:
            words = self.node("Gather", self.constant(table), "input_ids")
        else:
            rows, scales = (self.node("Gather", self.constant(t), "input_ids") for t in _to_int8(table, 1, 127))
            words = self.node("Mul", self.node("Cast", rows, to=TensorProto.FLOAT), scales)
        first_segment = self.weights["embeddings.token_type_embeddings.weight"][0]
        positions = self.constant((self.weights["embeddings.position_embeddings.weight"] + first_segment)[None])
        length = self.node("Shape", "input_ids", start=1)
        used = self.node("Slice", positions, self.constant(np.array([0])), length, self.constant(np.array([1])))
        return self.add_and_norm(words, used, "embeddings")

    def layer(self, state: str, lengths: str, number: int) -> str:
        name, spiky = f"encoder.layer.{number}", number < SPIKY_SHARE * self.config["num_hidden_layers"]
        attended = self.dense(
            self.attention(state, lengths, f"{name}.attention.self"), f"{name}.attention.output.dense"
        )
        state = self.add_and_norm(attended, state, f"{name}.attention.output")
        inner = self.node("Gelu", self.dense(state, f"{name}.intermediate.dense"), domain=FUSED)
        return self.add_and_norm(self.dense(inner, f"{name}.output.dense", spiky=spiky), state, f"{name}.output")


def bert_graph(weights: Mapping[str, Array], config: Mapping[str, Any], peak: int | None) -> onnx.ModelProto:
    """The encoder with int8 weights of magnitude up to `peak`, or float weights if it is None."""
    bert = _Bert(weights, config, peak)
    lengths = bert.node("ReduceSum", "attention_mask", bert.constant(np.array([1])), keepdims=0)
    lengths = bert.node("Cast", lengths, to=TensorProto.INT32)
    state = bert.embeddings()
    for number in range(config["num_hidden_layers"]):
        state = bert.layer(state, lengths, number)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info(state, TensorProto.FLOAT, ["batch", "tokens", config["hidden_size"]])
    graph = helper.make_graph(bert.nodes, "bert", inputs, [output], bert.constants)
    operator_sets = [helper.make_opsetid("", 18), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=operator_sets, ir_version=9)
