"""Writes a BERT or RoBERTa checkpoint as an int8 ONNX model, without torch.

Run as `python convert.py WEIGHTS CONFIG FOLDER [TUNING]`, so that its memory is given back afterwards.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

# Seven bits: on processors without VNNI, sums of full int8 products saturate.
_WEIGHT_LIMIT = 64
_MULTIPLY = "com.microsoft.DynamicQuantizeMatMul"
_INPUTS = ("input_ids", "token_type_ids")


class _Encoder:
    """The graph for one unpadded sequence: from token ids to every token's state, or to one verdict."""

    def __init__(self, weights: dict[str, Any], config: dict[str, Any]) -> None:
        self.weights = {k.removeprefix(config["model_type"] + "."): v for k, v in weights.items()}
        self.config = config
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def build(self) -> onnx.ModelProto:
        hidden = self.embeddings()
        *lower, last = (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"]))
        for name in lower:
            hidden = self.layer(name, hidden, hidden)
        result = (
            self.verdict(last, hidden)
            if "verdict.weight" in self.weights
            else self.layer(last, hidden, hidden)
        )
        graph = helper.make_graph(
            self.nodes,
            "encoder",
            [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in _INPUTS],
            [helper.make_tensor_value_info(result, TensorProto.FLOAT, [1, None, None])],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def embeddings(self) -> str:
        table = self.weight("embeddings.word_embeddings.weight")
        scale = np.abs(table).max(axis=1, keepdims=True).clip(1e-8) / 127
        rows = self.op("Gather", np.round(table / scale).astype(np.int8), "input_ids")
        words = self.op(
            "Mul", self.op("Cast", rows, to=TensorProto.FLOAT), self.op("Gather", scale, "input_ids")
        )
        first = 0 if self.config["model_type"] == "bert" else self.config["pad_token_id"] + 1
        places = self.weight("embeddings.position_embeddings.weight")[first:]
        segments = self.op("Gather", self.weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
        used = self.op(
            "Slice", places[None], np.array([0]), self.op("Shape", "input_ids", start=1), np.array([1])
        )
        return self.add_and_norm("embeddings", words, self.op("Add", used, segments))

    def layer(self, name: str, hidden: str, wanted: str) -> str:
        attended = self.op(
            "com.microsoft.MultiHeadAttention",
            self.dense(f"{name}.attention.self.query", wanted),
            self.dense(f"{name}.attention.self.key", hidden),
            self.dense(f"{name}.attention.self.value", hidden),
            num_heads=self.config["num_attention_heads"],
        )
        attended = self.dense(f"{name}.attention.output.dense", attended)
        mixed = self.add_and_norm(f"{name}.attention.output", attended, wanted)
        wide = self.op("com.microsoft.Gelu", self.dense(f"{name}.intermediate.dense", mixed))
        return self.add_and_norm(f"{name}.output", self.dense(f"{name}.output.dense", wide), mixed)

    def verdict(self, name: str, hidden: str) -> str:
        """A probability, read from the first token. The last layer is not computed for the others."""
        first = self.layer(name, hidden, self.op("Gather", hidden, np.array([0]), axis=1))
        score = self.op("MatMul", first, self.weight("verdict.weight").T)
        return self.op("Sigmoid", self.op("Add", score, self.weight("verdict.bias")))

    def dense(self, name: str, value: str) -> str:
        matrix = self.weight(f"{name}.weight").T
        if f"{name}.up.weight" in self.weights:
            matrix = matrix + (self.weight(f"{name}.up.weight") @ self.weight(f"{name}.down.weight")).T
        scale = np.abs(matrix).max(axis=0).clip(1e-8) / _WEIGHT_LIMIT
        quantised = np.round(matrix / scale).astype(np.int8)
        bias = self.weight(f"{name}.bias")
        if self.config["model_type"] == "bert":
            return self.op(_MULTIPLY, value, quantised, scale, np.zeros(len(scale), np.int8), bias)
        # RoBERTa has outliers. Unless each token is scaled on its own, they cost the others their precision.
        peaks = self.op("ReduceMax", self.op("Abs", value), axes=[2])
        product = self.op(_MULTIPLY, self.op("Div", value, peaks), quantised, scale)
        return self.op("Add", self.op("Mul", product, peaks), bias)

    def add_and_norm(self, name: str, a: str, b: str) -> str:
        gain, bias = self.weight(f"{name}.LayerNorm.weight"), self.weight(f"{name}.LayerNorm.bias")
        # With Add, the runtime would fuse the two into an operator that is eight times slower.
        total = self.op("Sum", a, b)
        return self.op("LayerNormalization", total, gain, bias, epsilon=self.config["layer_norm_eps"])

    def weight(self, name: str) -> Any:
        return self.weights[name].astype(np.float32, copy=False)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are names or arrays, and return the name of its output."""
        domain, _, kind = kind.rpartition(".")
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name


def convert(weights: Path, config_file: Path, folder: Path, tuning: Path | None = None) -> None:
    """`tuning` holds low-rank changes to the matrices, and an output layer."""
    config = json.loads(config_file.read_bytes())
    if config["model_type"] not in ("bert", "roberta", "xlm-roberta"):
        sys.exit(f"only BERT and RoBERTa models can be converted, not {config['model_type']}")
    model = _Encoder(load_file(weights) | (load_file(tuning) if tuning else {}), config).build()
    # Weights in a file of their own are mapped, so the unused rows of the word table cost no memory.
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    (folder / "weights").chmod((folder / "model.onnx").stat().st_mode)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
