"""PyTorch's exports compile unedited, and run at other sizes than the example's."""

import pytest
import torch
from torch import nn

import rnnc
from benchmarks import stacks
from support.compare import OnnxRuntime, assert_close

# The exporter warns of its age, and of batches other than 1.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

INPUT, HIDDEN = 7, 11


class Tagger(nn.Module):
    """A recurrent stack under an optional head; states go in and come out when given."""

    def __init__(self, recurrent, head=lambda y: y):
        super().__init__()
        self.recurrent, self.head = recurrent, head

    def forward(self, x, *states):
        if not states:
            return self.head(self.recurrent(x)[0])
        y, final = self.recurrent(x, states if len(states) == 2 else states[0])
        return self.head(y), final


class LastStep(nn.Linear):
    def forward(self, y):
        return super().forward(y[:, -1]).softmax(-1)


def lstm(**options):
    return nn.LSTM(INPUT, HIDDEN, 2, **options)


def gru(**options):
    return nn.GRU(INPUT, HIDDEN, 3, **options)


# Name: (module, number of states passed, options of the export).
EXPORTS = {
    "batch_first": (lambda: Tagger(lstm(batch_first=True)), 0, {}),
    "bidirectional_with_states": (lambda: Tagger(lstm(bidirectional=True)), 2, {}),
    "batch_first_with_state": (lambda: Tagger(gru(batch_first=True, bidirectional=True)), 1, {}),
    "linear_head": (lambda: Tagger(gru(bidirectional=True), nn.Linear(2 * HIDDEN, 5)), 0, {}),
    "last_step_classifier": (lambda: Tagger(lstm(batch_first=True), LastStep(HIDDEN, 5)), 0, {}),
    "relu_without_bias": (
        lambda: Tagger(nn.RNN(INPUT, HIDDEN, 2, nonlinearity="relu", bias=False)),
        0,
        {},
    ),
    "unfolded": (lambda: Tagger(lstm(bidirectional=True)), 0, {"do_constant_folding": False}),
    "unfolded_opset_9": (
        lambda: Tagger(gru(), nn.Linear(HIDDEN, 5)),
        0,
        {"do_constant_folding": False, "opset_version": 9},
    ),
}


@pytest.mark.parametrize("case", stacks.CASES)
def test_benchmark_stack(case, tmp_path):
    stack, path = stacks.CASES[case], tmp_path / "stack.onnx"
    stacks.export(case, path)
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for steps, batch in [(stack.steps, stack.batch), (7, 3)]:
        inputs = oracle.random_inputs((steps, batch, stack.hidden))
        assert_close(model.run(inputs), oracle.run(inputs))


@pytest.mark.parametrize("name", EXPORTS)
def test_glue(name, tmp_path):
    make_module, state_count, options = EXPORTS[name]
    torch.manual_seed(0)
    module, path = make_module().eval(), tmp_path / "export.onnx"
    recurrent = module.recurrent

    def shapes(steps, batch):
        x = (batch, steps, INPUT) if recurrent.batch_first else (steps, batch, INPUT)
        state = (recurrent.num_layers * (1 + recurrent.bidirectional), batch, HIDDEN)
        return [x, *[state] * state_count]

    axes = {"x": dict(enumerate("NT" if recurrent.batch_first else "TN"))}
    axes |= {state: {1: "N"} for state in ["h0", "c0"][:state_count]}
    example = tuple(torch.zeros(shape) for shape in shapes(4, 2))
    torch.onnx.export(
        module, example, path, input_names=list(axes), dynamic_axes=axes, dynamo=False, **options
    )
    model, oracle = rnnc.compile(path), OnnxRuntime(path)
    for steps, batch in [(4, 2), (1, 1), (23, 5)]:
        inputs = oracle.random_inputs(*shapes(steps, batch))
        assert_close(model.run(inputs), oracle.run(inputs))
