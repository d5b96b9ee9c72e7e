"""One node of each ONNX operator that does work, at a size that real models have."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from benchmarks.engines import Arrays

RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Drawn:
    """Random numbers, which are a model's input unless they are its weights."""

    shape: tuple[int, ...]
    low: float = -1
    high: float = 1
    dtype: str = "float32"
    is_input: bool = True

    def draw(self) -> NDArray[Any]:
        return RANDOM.uniform(self.low, self.high, self.shape).astype(self.dtype)


class Case:
    def __init__(self, operator: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        self.operator, self.operands, self.attributes = operator, operands, attributes
        self.outputs = [f"y{index}" for index in range(outputs)]

    def build(self) -> tuple[ModelProto, Arrays]:
        names, inputs, constants = [], {}, []
        for index, operand in enumerate(self.operands):
            names.append("" if operand is None else f"x{index}")
            if isinstance(operand, Drawn) and operand.is_input:
                inputs[names[-1]] = operand.draw()
            elif operand is not None:
                array = operand.draw() if isinstance(operand, Drawn) else np.asarray(operand)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                constants.append(numpy_helper.from_array(array, names[-1]))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        node = helper.make_node(self.operator, names, self.outputs, **self.attributes)
        results = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph([node], self.operator, declared, results, constants)
        opsets = [helper.make_opsetid("", 24)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11), inputs


def given(*shape: int) -> Drawn:
    return Drawn(shape)


def weights(*shape: int) -> Drawn:
    return Drawn(shape, -0.1, 0.1, is_input=False)


def indices(count: int, *shape: int) -> Drawn:
    return Drawn(shape, 0, count, "int64")


def codes(*shape: int) -> Drawn:
    return Drawn(shape, 0, 255, "uint8")


def coded_weights(*shape: int) -> Drawn:
    return Drawn(shape, -60, 60, "int8", is_input=False)


TEXT, IMAGE, SOUND = given(4, 200, 256), given(1, 64, 48, 96), given(1, 128, 2000)
POSITIVE, FLAGS = Drawn(TEXT.shape, 1, 2), Drawn(TEXT.shape, -1, 1, "bool")
CHANNELS, FEATURES = Drawn((64,), 1, 2, is_input=False), weights(256)
UNSIGNED, SIGNED = (0.02, np.uint8(128)), (0.001, np.int8(0))
UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
HardSwish IsInf IsNaN LeakyRelu LogSoftmax LpNormalization Mish Neg Relu Round Selu Shrink Sigmoid
Sign Sin Sinh Softmax Softplus Softsign Swish Tan Tanh ThresholdedRelu Trilu"""
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Pow Sub Sum"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Sum SumSquare"

CASES = {
    **{name: Case(name, TEXT) for name in UNARY.split()},
    **{name: Case(name, POSITIVE) for name in ("Acosh", "Log", "Reciprocal", "Sqrt")},
    **{name: Case(name, POSITIVE, TEXT) for name in BINARY.split()},
    **{name: Case(name, FLAGS, FLAGS) for name in ("And", "Or", "Xor")},
    **{f"Reduce{name}": Case(f"Reduce{name}", POSITIVE, [-1]) for name in REDUCTIONS.split()},
    **{name: Case(name, TEXT, axis=-1) for name in ("ArgMax", "ArgMin")},
    "ArgMax-outer": Case("ArgMax", TEXT, axis=1),
    "ArgMax-vocabulary": Case("ArgMax", given(1, 32_000), axis=-1),
    "ReduceProd": Case("ReduceProd", TEXT, [0]),
    "ReduceSum-outer": Case("ReduceSum", TEXT, [1]),
    "ReduceMax-all": Case("ReduceMax", TEXT),
    "Softmax-outer": Case("Softmax", TEXT, axis=1),
    "Softmax-vocabulary": Case("Softmax", given(1, 32_000)),
    "Not": Case("Not", FLAGS),
    "Mod": Case("Mod", TEXT, POSITIVE, fmod=1),
    "Pow-square": Case("Pow", TEXT, 2.0),
    "Pow-root": Case("Pow", POSITIVE, 0.3),
    "Where": Case("Where", FLAGS, TEXT, TEXT),
    "Clip": Case("Clip", TEXT, -0.5, 0.5),
    "PRelu": Case("PRelu", TEXT, FEATURES),
    "Cast": Case("Cast", Drawn(TEXT.shape, -100, 100), to=TensorProto.INT32),
    "Cast-half": Case("Cast", TEXT, to=TensorProto.FLOAT16),
    "CumSum": Case("CumSum", TEXT, -1),
    "CumSum-outer": Case("CumSum", TEXT, 1),
    "TopK": Case("TopK", given(8, 32_000), [10], outputs=2),
    "TopK-all": Case("TopK", given(8, 2000), [2000], outputs=2),
    "MatMul": Case("MatMul", TEXT, weights(256, 256)),
    "MatMul-scores": Case("MatMul", given(8, 200, 64), given(8, 64, 200)),
    "MatMul-large": Case("MatMul", given(512, 512), given(512, 512)),
    "MatMul-grouped": Case("MatMul", given(16, 100, 32), weights(16, 32, 32)),
    "Gemm": Case("Gemm", given(1, 1024), weights(1024, 1024), weights(1024), transB=1),
    "Einsum-scores": Case("Einsum", *[given(200, 8, 64)] * 2, equation="qhd,khd->hqk"),
    "Einsum-three": Case("Einsum", *[given(128, 128)] * 3, equation="ij,jk,kl->il"),
    "Conv": Case("Conv", IMAGE, weights(64, 64, 3, 3), weights(64), pads=[1] * 4),
    "Conv-pointwise": Case("Conv", IMAGE, weights(128, 64, 1, 1)),
    "Conv-depthwise": Case("Conv", IMAGE, weights(64, 1, 5, 5), group=64, pads=[2] * 4),
    "Conv-grouped": Case("Conv", IMAGE, weights(64, 8, 3, 3), group=8),
    "Conv-first": Case("Conv", given(1, 1, 80, 400), weights(32, 1, 3, 3), strides=[2, 2]),
    "Conv-last": Case("Conv", SOUND, weights(1, 128, 7)),
    "Conv-dilated": Case("Conv", SOUND, weights(128, 128, 3), dilations=[4]),
    "Conv-frames": Case("Conv", given(1, 1, 64_000), weights(258, 1, 256), strides=[128]),
    "ConvTranspose": Case("ConvTranspose", SOUND, weights(128, 64, 16), strides=[8]),
    "ConvTranspose-frames": Case(
        "ConvTranspose", given(1, 514, 100), weights(514, 1, 1024), strides=[256]
    ),
    "ConvTranspose-image": Case("ConvTranspose", IMAGE, weights(64, 32, 3, 3), strides=[2, 2]),
    "MaxPool": Case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2]),
    "MaxPool-padded": Case("MaxPool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4),
    "AveragePool": Case("AveragePool", SOUND, kernel_shape=[3], strides=[2], pads=[1, 1]),
    "GlobalAveragePool": Case("GlobalAveragePool", IMAGE),
    "GlobalMaxPool": Case("GlobalMaxPool", IMAGE),
    "BatchNormalization": Case("BatchNormalization", IMAGE, *[CHANNELS] * 4),
    "InstanceNormalization": Case("InstanceNormalization", IMAGE, CHANNELS, CHANNELS),
    "GroupNormalization": Case("GroupNormalization", IMAGE, CHANNELS, CHANNELS, num_groups=8),
    "LayerNormalization": Case("LayerNormalization", TEXT, FEATURES, FEATURES),
    "RMSNormalization": Case("RMSNormalization", TEXT, FEATURES),
    "Resize": Case("Resize", IMAGE, None, [1.0, 1.0, 2.0, 2.0]),
    "Resize-linear": Case("Resize", IMAGE, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "DFT": Case("DFT", given(100, 512, 1), onesided=1),
    "DFT-inverse": Case("DFT", given(100, 400, 2), inverse=1),
    "STFT": Case("STFT", given(1, 16_000, 1), 160, weights(512)),
    "QuantizeLinear": Case("QuantizeLinear", TEXT, *UNSIGNED),
    "DequantizeLinear": Case("DequantizeLinear", codes(*TEXT.shape), *UNSIGNED),
    "DynamicQuantizeLinear": Case("DynamicQuantizeLinear", TEXT, outputs=3),
    "MatMulInteger": Case("MatMulInteger", codes(*TEXT.shape), coded_weights(256, 256)),
    "ConvInteger": Case("ConvInteger", codes(*SOUND.shape), coded_weights(128, 128, 3)),
    "QLinearMatMul": Case(
        "QLinearMatMul", codes(*TEXT.shape), *UNSIGNED, coded_weights(256, 256), *SIGNED, *UNSIGNED
    ),
    "QLinearConv": Case(
        "QLinearConv",
        *(codes(*SOUND.shape), *UNSIGNED, coded_weights(128, 128, 3), *SIGNED, *UNSIGNED),
    ),
    "Transpose": Case("Transpose", TEXT, perm=[0, 2, 1]),
    "Transpose-heads": Case("Transpose", given(4, 200, 8, 32), perm=[0, 2, 1, 3]),
    "Concat": Case("Concat", TEXT, TEXT, axis=-1),
    "Split": Case("Split", TEXT, axis=-1, num_outputs=4, outputs=4),
    "Slice": Case("Slice", TEXT, [1], [255], [2], [2]),
    "Pad": Case("Pad", IMAGE, [0, 0, 1, 1, 0, 0, 1, 1]),
    "Pad-reflect": Case("Pad", SOUND, [0, 0, 3, 0, 0, 3], mode="reflect"),
    "Expand": Case("Expand", given(4, 1, 256), TEXT.shape),
    "Tile": Case("Tile", given(4, 50, 64), [1, 4, 4]),
    "DepthToSpace": Case("DepthToSpace", IMAGE, blocksize=2),
    "SpaceToDepth": Case("SpaceToDepth", IMAGE, blocksize=2),
    "ReverseSequence": Case("ReverseSequence", given(200, 4, 256), indices(200, 4)),
    "Gather": Case("Gather", weights(8000, 256), indices(8000, 4, 200)),
    "GatherElements": Case("GatherElements", TEXT, indices(256, *TEXT.shape), axis=-1),
    "GatherND": Case("GatherND", TEXT, indices(4, 800, 2)),
    "ScatterElements": Case(
        "ScatterElements",
        TEXT,
        indices(256, 4, 200, 16),
        given(4, 200, 16),
        axis=2,
        reduction="add",
    ),
    "ScatterND": Case("ScatterND", TEXT, [[0, 7], [2, 9]], given(2, 256)),
    "OneHot": Case("OneHot", indices(256, 4, 200), 256, [0.0, 1.0]),
}
