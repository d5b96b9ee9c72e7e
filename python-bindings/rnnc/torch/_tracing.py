"""Traces a cell module into the .rnn language.

What depends on the step's input or state becomes the cell. What depends on parameters alone stays
with PyTorch, which computes it once a call and differentiates it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from .._native import Error
from ._backward_checks import check_backward
from ._graph import CustomCall, Node, dependents, evaluate, in_order
from ._recording import Recorder
from ._translation import Translation
from ._values import Shape
from ._watching import Watch, changes

# Two sizes of batch, which show whether a cell's arithmetic depends on the size.
PROBES = (13, 17)
_MOST_SIGNATURES = 256


class Signature(NamedTuple):
    """What a trace depends on in a call's arguments."""

    shapes: tuple[Shape, ...]  # of a row of the input, then of the states
    structure: Any  # of the state
    batch: int
    is_grad_enabled: bool = False
    trains_input: bool = False
    trains_state: bool = False


@contextmanager
def _plain_pytorch(is_grad_enabled: bool) -> Iterator[None]:
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(is_grad_enabled),
        torch.autocast("cpu", enabled=False),
        nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"),
        torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
    ):
        yield


def _places(nest: Any) -> list[tuple[object, ...]]:
    """Where each leaf is. Lists and tuples are alike, and a dictionary's order does not count."""
    parts, structure = pytree.tree_flatten(nest, is_leaf=lambda part: part is not nest)
    if structure.is_leaf():
        return [()]
    keys = nest.keys() if isinstance(nest, dict) else range(len(parts))
    return [(key, *rest) for key, part in zip(keys, parts, strict=True) for rest in _places(part)]


def _results(returned: Any, state: Any) -> list[Tensor]:
    """y, then the new states in the order of the given ones."""
    if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[0], Tensor)):
        raise Error("a cell must return (y, state)")
    found = dict(zip(_places(returned[1]), pytree.tree_leaves(returned[1]), strict=True))
    if found.keys() != set(_places(state)) or not all(map(torch.is_tensor, found.values())):
        raise Error("the cell must return a state that is nested like the one that it takes")
    return [returned[0], *(found[place] for place in _places(state))]


def _check_results(results: Sequence[Tensor], arguments: Sequence[Tensor]) -> None:
    needed, given = ([list(one.shape) for one in some[1:]] for some in (arguments, results))
    if given != needed:
        # The batch is the tracer's own, which would mean nothing to the user.
        rows = len(arguments[0])
        takes, gives = (
            ", ".join(str(shape).replace(f"[{rows},", "[batch,") for shape in shapes)
            for shapes in (needed, given)
        )
        raise Error(f"the cell takes states of shapes {takes}, and gives {gives}")
    for result in results:
        if result.dtype != torch.float32:
            raise Error(f"the cell gives a tensor of {result.dtype}, and rnnc computes in float32")


def _check_cut_states(results: Sequence[Tensor], arguments: Sequence[Tensor]) -> None:
    """`detach_` on a state also reaches whatever else the step before returned that tensor as."""
    for argument, result in zip(arguments[1:], results[1:], strict=True):
        if not argument.requires_grad and sum(other is result for other in results) > 1:
            raise Error("the cell detaches in place a state that it returns twice; use detach()")


class Trace:
    """A cell's equations, for one signature. `held` are the tensors that the watch finds."""

    def __init__(
        self, cell: nn.Module, watch: Watch, held: Sequence[Tensor], signature: Signature
    ) -> None:
        self._watch = watch
        with _plain_pytorch(signature.is_grad_enabled):
            arguments, results, reached = self._record(cell, held, signature)
            translation = Translation(arguments, results, signature.batch)
        self.y_shape, self.shapes = results[0].shape[1:], translation.shapes
        self._cells, self._operands = translation.cells, translation.layout.operands
        self._nodes = in_order(operand.node for operand in self._operands.values())
        # These then get no gradient at all, as in PyTorch, in place of zeros.
        self._frozen = [name for name, one in self._operands.items() if one.node not in reached]
        self.reaches_input = arguments[0] in reached
        self._sources = [self._write(has_lengths) for has_lengths in (False, True)]

    def _record(
        self, cell: nn.Module, held: Sequence[Tensor], signature: Signature
    ) -> tuple[list[Node], list[Node], set[Node]]:
        """Gives the step's arguments, its results, and the nodes that gradients reach."""
        generator = torch.Generator().manual_seed(0)
        x, *starts = examples = [
            torch.randn(signature.batch, *shape, generator=generator, dtype=torch.float32)
            .mul_(0.5)
            .requires_grad_(signature.trains_state if i else signature.trains_input)
            for i, shape in enumerate(signature.shapes)
        ]
        if signature.trains_state:
            self._watch.check_backward_hooks(cell)
        recorder = Recorder([*examples, *held])
        arguments, self._held = recorder.leaves[: len(examples)], recorder.leaves[len(examples) :]
        with self._watch.unchanged(cell) as replaced:
            try:
                with recorder.recording():
                    returned = cell(x, pytree.tree_unflatten(starts, signature.structure))
            except RuntimeError as error:
                raise Error(f"the cell cannot be traced: {error}") from error
            tensors = _results(returned, pytree.tree_unflatten(starts, signature.structure))
            _check_results(tensors, examples)
            if signature.trains_state:
                _check_cut_states(tensors, examples)
            results = [recorder.node_of(tensor) for tensor in tensors]
            reached = recorder.follow_gradients(results)
        nodes = in_order(results)
        for path, old, new in replaced:
            # A hook such as weight_norm's derives its tensor anew from the parameters each time.
            needed = {*in_order([recorder.node_of(new)])}
            was = recorder.leaves[[id(one) for one in (*examples, *held)].index(id(old))]
            if was in nodes or not needed.isdisjoint([was, *arguments]):
                raise changes(path)
        on_rows = dependents(nodes, arguments)
        values = dict(zip(recorder.leaves, [*examples, *held], strict=True))
        for node in nodes:
            if isinstance(node, CustomCall) and node.leaving:
                check_backward(node, node in on_rows, values)
        return arguments, results, reached

    @property
    def has_rows_of_its_own(self) -> bool:
        return any(operand.is_per_row for operand in self._operands.values())

    def _write(self, has_lengths: bool) -> bytes:
        lines = ["rnn 1", "axis t: T", f"input x[t]: {list(self.shapes[0])}"]
        lines += ["lengths lengths"] if has_lengths else []
        per_row = ""
        for name, operand in self._operands.items():
            if operand.is_per_row:
                lines.append(f"input {name}: [{operand.shape[1]}]")
                per_row += f", {name}"
            else:
                lines.append(f"param {name}: {list(operand.shape)}")
        states = "".join(f", s{i}[t]" for i in range(len(self.shapes) - 1))
        step = f"h[t]{states} = step(x[t]{states.replace('[t]', '[t-1]')}{per_row})"
        lines += [*self._cells, step, "output y = h[t]"]
        for i, shape in enumerate(self.shapes[1:]):
            lines += [f"input start{i}: {list(shape)}", f"init s{i} = start{i}"]
            lines.append(f"output end{i} = last(s{i})")
        return "\n".join(lines).encode()

    def computes_like(self, other: "Trace", held: Sequence[Tensor]) -> bool:
        if self._sources != other._sources:
            return False
        with torch.no_grad():
            ours, theirs = self.operands(held), other.operands(held)
        shared = (name for name, operand in self._operands.items() if not operand.is_per_row)
        return all(ours[name].allclose(theirs[name], equal_nan=True) for name in shared)

    def source(self, has_lengths: bool) -> bytes:
        return self._sources[has_lengths]

    def operands(self, held: Sequence[Tensor]) -> dict[str, Tensor]:
        """The source's parameters, and its inputs beside x and the states."""
        if torch.is_autocast_enabled("cpu"):
            with torch.autocast("cpu", enabled=False):
                return self.operands(held)
        values = evaluate(self._nodes, dict(zip(self._held, held, strict=True)))
        found = {name: one.take_from(values[one.node]) for name, one in self._operands.items()}
        return found | {name: found[name].detach() for name in self._frozen}

    def parameters(self, cell: nn.Module) -> dict[str, Tensor]:
        """Computes them from the cell's tensors as they are now."""
        held = self._watch.tensors(cell)
        if held is None:
            raise Error("the cell has changed since it was traced")
        return self.operands(held)


class Traces:
    """All traces of a cell while its watch matches. Each size of batch is traced as it comes."""

    def __init__(self, cell: nn.Module) -> None:
        self.watch = Watch(cell)
        self._known: dict[Signature, Trace] = {}

    def find(self, cell: nn.Module, held: Sequence[Tensor], signature: Signature) -> Trace:
        if trace := self._known.get(signature):
            return trace
        # The caller's modes must see the same in each call: a selective checkpoint replays it.
        with _disable_current_modes():
            # Work across rows does not show in a batch of one.
            found = self._probe(cell, held, signature) if signature.batch in (1, *PROBES) else {}
            trace = found.get(signature) or Trace(cell, self.watch, held, signature)
            if not (found or trace.has_rows_of_its_own):
                found = self._probe(cell, held, signature)
        known = self._known if len(self._known) < _MOST_SIGNATURES else {}
        self._known = known | found | {signature: trace}
        return trace

    def _probe(
        self, cell: nn.Module, held: Sequence[Tensor], signature: Signature
    ) -> dict[Signature, Trace]:
        """Gives nothing for a cell that fits only some batches, as with a mask for each row."""
        probes = [signature._replace(batch=batch) for batch in PROBES]
        try:
            first, second = (
                self._known.get(probe) or Trace(cell, self.watch, held, probe) for probe in probes
            )
        except Exception as error:
            if isinstance(error, Error) and not isinstance(error.__cause__, RuntimeError):
                raise
            return {}
        if not first.computes_like(second, held):
            raise Error("the cell's arithmetic depends on the size of the batch, or on time")
        return dict(zip(probes, (first, second), strict=True))
