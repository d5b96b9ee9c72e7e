"""Finds the graphs behind a batch's failure, and shrinks them."""

import copy
import re
from dataclasses import dataclass

import onnx

from . import models
from .plans import plan_for
from .trial import Fault, find_fault

# Each costs a compile.
SHRINK_TRIALS = 25


@dataclass(frozen=True)
class Failure:
    graphs: list  # one, unless they fail only together
    model: onnx.ModelProto
    fault: Fault

    @property
    def seeds(self):
        return [graph.seed for graph in self.graphs]


def failures(graphs):
    """Yields the failures among graphs of one batch, at the cost of one compile if none."""
    model = models.merge([graph.model for graph in graphs])
    fault = find_fault(model, plan_for(graphs[0].seed))
    if not fault:
        return
    found = False
    if len(graphs) > 1:
        for part in _divide(graphs, fault):
            for failure in failures(part):
                found = True
                yield failure
    if not found:
        yield Failure(graphs, model, fault)


def _divide(graphs, fault):
    """The graph that the message names and the others, or else two halves."""
    named = re.search(r"\bg(\d+)_\d", fault.message)
    if not named:
        return graphs[: len(graphs) // 2], graphs[len(graphs) // 2 :]
    suspect = int(named[1])
    return [g for g in graphs if g.seed == suspect], [g for g in graphs if g.seed != suspect]


def shrink(failure):
    """A smaller model with the same kind of fault."""
    types = {name: value for graph in failure.graphs for name, value in graph.values.items()}
    plan, tried = plan_for(failure.seeds[0]), set()
    while len(tried) < SHRINK_TRIALS:
        candidates = {m.SerializeToString(): m for m in _smaller(failure.model, types)}
        untried = [(key, model) for key, model in candidates.items() if key not in tried]
        # Halving first: the smallest candidates seldom fail, and the largest gain little.
        half = _node_count(failure.model) / 2
        untried.sort(key=lambda pair: abs(_node_count(pair[1]) - half))
        for key, model in untried[: SHRINK_TRIALS - len(tried)]:
            tried.add(key)
            fault = find_fault(model, plan)
            if fault and _gist(fault) == _gist(failure.fault):
                failure = Failure(failure.graphs, model, fault)
                break
        else:
            break
    return failure


def _gist(fault):
    """A refusal's words count too, since a smaller stream may be refused with good reason."""
    words = re.findall(r"[a-z]{2,}", fault.message.splitlines()[0].rpartition("): ")[2])
    return fault.kind, words if fault.kind == "refused" else None


def _node_count(model):
    return sum(1 for _ in models.all_nodes(model.graph))


def _smaller(model, types):
    """Yields the model with one output, without one, ending earlier, or starting later."""
    outputs = list(model.graph.output)
    for value in outputs if len(outputs) > 1 else ():
        yield _with_outputs(model, [value])
        yield _with_outputs(model, [other for other in outputs if other is not value])
    for node in model.graph.node:
        value = types.get(node.output[0])
        if value is None or value in outputs or not _is_float_tensor(value):
            continue
        if len(outputs) == 1:
            yield _with_outputs(model, [value])
        if len(node.output) == 1 and None not in models.dimensions(value):
            later = copy.deepcopy(model)
            models.keep(later.graph.node, lambda other, node=node: other.output != node.output)
            later.graph.input.append(value)
            yield models.prune(later)


def _is_float_tensor(value):
    tensor = value.type.tensor_type
    return tensor.elem_type == onnx.TensorProto.FLOAT and len(tensor.shape.dim) > 0


def _with_outputs(model, outputs):
    model = copy.deepcopy(model)
    del model.graph.output[:]
    model.graph.output.extend(outputs)
    return models.prune(model)
