"""LinearAttention, GatedDeltaNet and CausalConvWithState, with each attribute and optional input.

ONNX Runtime judges the forms of com.microsoft, and ONNX's reference evaluator the standard ones.
"""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import rnnc
from support.compare import assert_close, run_onnxruntime
from support.graphs import value_info

MICROSOFT = "com.microsoft"
CUTS = [0, 1, 1, 3, 4, 21]


@dataclass(frozen=True)
class Node:
    op: str
    domain: str
    inputs: dict  # shapes in the operator's order, with None for those left out
    attributes: dict = field(default_factory=dict)
    outputs: tuple = ("y", "present")

    def but(self, **changes):
        """Each keyword replaces an input's shape, or else an attribute."""
        inputs = {name: changes.pop(name, shape) for name, shape in self.inputs.items()}
        return replace(self, inputs=inputs, attributes=self.attributes | changes)

    @property
    def given(self):
        return {name: shape for name, shape in self.inputs.items() if shape is not None}

    def model(self):
        names = [name if name in self.given else "" for name in self.inputs]
        while not names[-1]:
            names.pop()
        node = helper.make_node(
            self.op, names, self.outputs, "layer", domain=self.domain, **self.attributes
        )
        inputs = [
            value_info(name, shape, TensorProto.INT32 if name in INTEGERS else TensorProto.FLOAT)
            for name, shape in self.given.items()
        ]
        graph = helper.make_graph([node], "g", inputs, [value_info(n, None) for n in self.outputs])
        opsets = [helper.make_opsetid("", 21 if self.domain else 29)]
        opsets += [helper.make_opsetid(MICROSOFT, 1)] * bool(self.domain)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feed(self, batch, steps):
        """Keys are short and decays negative, so that the state stays bounded."""
        rng, sizes = np.random.default_rng(0), {"N": batch, "T": steps}
        ranges = {"key": (-0.5, 0.5), "decay": (-1, 0), "beta": (0, 1)}
        return {
            name: rng.uniform(*ranges.get(name, (-1, 1)), [sizes.get(e, e) for e in shape]).astype(
                np.float32
            )
            for name, shape in self.given.items()
        }

    def expected(self, inputs):
        if self.domain:
            return run_onnxruntime(self.model(), inputs)
        results = ReferenceEvaluator(self.model()).run(None, inputs)
        return dict(zip(self.outputs, results, strict=True))


def tokens(*shape):
    return ("N", "T", *shape)


INTEGERS = ("cu_seqlens", "capture_count", "state_update_active")
# Each has 2 heads, with keys of 5 and values of 7.
ATTENTION = Node(
    "LinearAttention",
    MICROSOFT,
    {
        "query": tokens(10),
        "key": tokens(10),
        "value": tokens(14),
        "past": ("N", 2, 5, 7),
        "decay": tokens(2),
        "beta": tokens(2),
    },
    {"q_num_heads": 2, "kv_num_heads": 2},
)
DELTA_NET = Node(
    "GatedDeltaNet",
    MICROSOFT,
    {
        "query": tokens(2, 5),
        "key": tokens(2, 5),
        "value": tokens(2, 7),
        "cu_seqlens": None,
        "decay": tokens(2),
        "beta": tokens(2),
        "past": ("N", 2, 7, 5),
        "a_log": None,
        "dt_bias": None,
        "capture_count": None,
        "state_update_active": None,
    },
)
CONV = Node(
    "CausalConvWithState",
    MICROSOFT,
    {"x": ("N", 5, "T"), "weight": (5, 1, 4), "bias": (5,), "past": ("N", 5, 3)},
)
STANDARD_ATTENTION, STANDARD_CONV = replace(ATTENTION, domain=""), replace(CONV, domain="")
GATED = DELTA_NET.but(a_log=(2,), dt_bias=(2,))
TOKEN_MAJOR = DELTA_NET.but(
    query=("T", 2, 5), key=("T", 2, 5), value=("T", 2, 7), decay=("T", 2), beta=("T", 2),
    past=(3, 2, 7, 5),
)  # fmt: skip
RULES = {
    "gated_delta": {"update_rule": "gated_delta", "chunk_size": 4},
    "linear": {"update_rule": "linear", "decay": None, "beta": None, "scale": 0.7},
    "gated": {"update_rule": "gated", "beta": None, "scale": 0.0},
    "delta": {"update_rule": "delta", "decay": None, "past": None},
}
ATTENTION_FORMS = RULES | {
    "decay_for_each_channel": {"decay": tokens(10), "beta": tokens(1)},
    "grouped_queries": {"q_num_heads": 6, "query": tokens(30)},
}
CONV_FORMS = {
    "plain": {},
    "bare": {"bias": None, "past": None, "activation": "none"},
    "dilated": {"dilation": 3, "past": ("N", 5, 9), "activation": "silu"},
    "one_tap": {"weight": (5, 1, 1), "past": ("N", 5, 0), "activation": "swish"},
}


def forms(prefix, node, changes):
    return {f"{prefix}-{name}": node.but(**change) for name, change in changes.items()}


CASES = {
    **forms("attention", ATTENTION, ATTENTION_FORMS),
    "attention-shared_queries": ATTENTION.but(q_num_heads=1, query=tokens(5), state_window=0),
    "attention-shared_keys": ATTENTION.but(key=tokens(5)),
    **forms("standard_attention", STANDARD_ATTENTION, ATTENTION_FORMS),
    "standard_attention-shared_keys": STANDARD_ATTENTION.but(
        v_num_heads=4, value=tokens(28), past=("N", 4, 5, 7), decay=tokens(20), beta=tokens(4)
    ),
    "standard_attention-every_state": replace(STANDARD_ATTENTION, outputs=("y", "present", "all")),
    **forms("delta_net", DELTA_NET, RULES),
    "delta_net-shared_keys": DELTA_NET.but(
        value=tokens(4, 7), past=("N", 4, 7, 5), decay=tokens(4, 5), beta=tokens(4)
    ),
    "delta_net-softplus": GATED.but(gate_activation="softplus", beta_activation="sigmoid"),
    "delta_net-qwen": GATED.but(gate_activation="qwen", decay=tokens(2, 5), dt_bias=(10,)),
    "delta_net-sigmoid": GATED.but(gate_activation="sigmoid", decay=tokens(2, 5)),
    "delta_net-kda": GATED.but(
        gate_activation="kda", gate_lower_bound=-2.0, decay=tokens(2, 5), dt_bias=(2, 5)
    ),
    "delta_net-packed": DELTA_NET.but(query=tokens(34), key=None, value=None, qk_l2_norm=1),
    "delta_net-no_final_state": replace(DELTA_NET, outputs=("y",)),
    **forms("conv", CONV, CONV_FORMS),
    "conv-channels_last": CONV.but(channels_last=1, ndim=1, x=tokens(5), past=("N", 3, 5)),
    "conv-two_channel_axes": CONV.but(channels_last=1, x=tokens(1, 5), past=("N", 3, 1, 5)),
    **forms("standard_conv", STANDARD_CONV, CONV_FORMS),
}


@pytest.mark.parametrize("name", CASES)
def test_form(name, build):
    node = CASES[name]
    compiled = build(node.model(), threads=1)
    for batch, steps in [(3, 70), (1, 1), (2, 2)]:
        inputs = node.feed(batch, steps)
        assert_close(compiled.run(inputs), node.expected(inputs))
    inputs = node.feed(2, 0)
    results = compiled.run(inputs)
    assert results["y"].size == 0
    if "present" in results:
        np.testing.assert_array_equal(results["present"], inputs.get("past", 0))


@pytest.mark.parametrize(
    "node",
    [TOKEN_MAJOR, TOKEN_MAJOR.but(query=("T", 34), key=None, value=None, qk_l2_norm=1)],
    ids=["apart", "packed"],
)
def test_tokens_are_dealt_evenly_to_the_rows_of_the_state(node, build):
    compiled = build(node.model(), threads=1)
    for count in (3, 12):
        inputs = node.feed(None, count)
        assert_close(compiled.run(inputs), node.expected(inputs))
    with pytest.raises(rnnc.Error, match="number of tokens"):
        compiled.run(node.feed(None, 13))


def test_norm_of_tiny_queries_and_keys(build):
    """The lengths lie on both sides of any epsilon."""
    node = DELTA_NET.but(qk_l2_norm=1)
    lengths = np.float32([0, 1e-20, *np.logspace(-9, 0, 10)])[:, None, None]
    inputs = node.feed(1, len(lengths))
    inputs |= {"query": inputs["query"] * lengths, "key": inputs["key"] * lengths[::-1]}
    assert_close(build(node.model(), threads=1).run(inputs), node.expected(inputs))


def run_in_chunks(compiled, node, inputs):
    axes = {name: shape.index("T") for name, shape in node.given.items() if "T" in shape}
    chunks = [
        compiled.run(inputs | {n: inputs[n].take(range(*span), axis) for n, axis in axes.items()})
        for span in itertools.pairwise(CUTS)
    ]
    y = np.concatenate([chunk["y"] for chunk in chunks], next(iter(axes.values())))
    return chunks[-1] | {"y": y}


@pytest.mark.parametrize(
    "name", ["attention-gated_delta", "delta_net-softplus", "conv-bare", "conv-dilated"]
)
def test_stream(name, build):
    node = CASES[name]
    compiled, inputs = build(node.model(), threads=1, stream=True), node.feed(2, CUTS[-1])
    assert_close(run_in_chunks(compiled, node, inputs), node.expected(inputs))


@pytest.mark.parametrize("node", [ATTENTION, DELTA_NET, CONV], ids=lambda node: node.op)
def test_state_fed_back(node, build):
    compiled = build(node.model(), threads=1, state={"past": "present"})
    inputs = node.feed(2, CUTS[-1])
    zeros = np.zeros_like(inputs.pop("past"))
    expected = node.expected(inputs | {"past": zeros})
    assert_close(run_in_chunks(compiled, node, inputs), {"y": expected["y"]})


REFUSALS = {
    "state_window": [ATTENTION.but(state_window=2), CONV.but(state_window=2)],
    "v_num_heads": [ATTENTION.but(v_num_heads=2)],
    "update_rule": [ATTENTION.but(update_rule="other")],
    "needs a decay": [ATTENTION.but(decay=None), DELTA_NET.but(decay=None)],
    "no beta": [ATTENTION.but(update_rule="gated"), DELTA_NET.but(update_rule="gated")],
    "cu_seqlens": [TOKEN_MAJOR.but(cu_seqlens=(4,))],
    "capture_count": [DELTA_NET.but(capture_count=("N",))],
    "state_update_active": [DELTA_NET.but(state_update_active=(1,))],
    "state_update_capacity": [n.but(state_update_capacity=2) for n in (DELTA_NET, CONV)],
    "'updates'": [replace(n, outputs=("y", "present", "updates")) for n in (DELTA_NET, CONV)],
    "gate_activation": [GATED.but(gate_activation="other")],
    "gate_lower_bound": [GATED.but(gate_activation="sigmoid", gate_lower_bound=2.0)],
    "beta_activation": [DELTA_NET.but(beta_activation="other")],
    "a_log": [DELTA_NET.but(gate_activation="softplus"), GATED],
    MICROSOFT: [replace(DELTA_NET, domain="")],
    "activation": [CONV.but(activation="relu")],
    "dilation": [CONV.but(dilation=0)],
    "ndim": [CONV.but(ndim=2)],
    "channels_last": [STANDARD_CONV.but(channels_last=1)],
    "state_channels_last": [CONV.but(state_channels_last=1)],
    "state_length": [CONV.but(state_length=3)],
    "input_channel_offset": [CONV.but(input_channel_offset=1)],
    "input_channels": [CONV.but(input_channels=2)],
}


@pytest.mark.parametrize(
    ("word", "node"),
    [pytest.param(word, n, id=f"{n.op}-{word}") for word, nodes in REFUSALS.items() for n in nodes],
)
def test_refused_by_name(word, node, build):
    with pytest.raises(rnnc.Error, match=rf"node 'layer' \({node.op}\): .*{word}"):
        build(node.model())


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (ATTENTION.but(past=("N", 2, 7, 5)), ["[N, 2, 7, 5]", "[N, 2, 5, 7]"]),
        (ATTENTION.but(value=tokens(15)), ["[N, T, 15]", "2 heads"]),
        (ATTENTION.but(key=tokens(12)), ["is 6", "be 5"]),
        (ATTENTION.but(decay=tokens(6)), ["decay", "is 3", "be 5"]),
        (ATTENTION.but(q_num_heads=5, query=tokens(25)), ["2 heads", "divide 5"]),
        (DELTA_NET.but(past=("N", 2, 5, 7)), ["[N, 2, 5, 7]", "[N, 2, 7, 5]"]),
        (DELTA_NET.but(query=tokens(33), key=None, value=None), ["[N, T, 33]", "[N, 2, 7, 5]"]),
        (CONV.but(weight=(4, 1, 4)), ["[4, 1, 4]", "[5, 1, 4]"]),
        (CONV.but(bias=(4,)), ["[4]", "[5]"]),
        (CONV.but(past=("N", 5, 4)), ["[N, 5, 4]", "[N, 5, 3]"]),
    ],
)
def test_bad_shapes_name_the_node_and_both_shapes(node, words, build):
    with pytest.raises(rnnc.Error, match=rf"node 'layer' \({node.op}\)") as refusal:
        build(node.model())
    assert all(word in str(refusal.value) for word in words), str(refusal.value)
