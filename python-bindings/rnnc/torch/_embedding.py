"""Puts the layers that ONNX has no operator for into an exported graph, as their equations.

A module is run twice. The first run is an ordinary one, and notes what each such layer does. The
second is traced, and there each of their calls becomes one node.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils import _pytree as pytree

from .._native import Error
from ._custom import Recurrent, Source
from ._equations import Stack, source_of

Forward = Callable[..., Any]


def _emit(
    source: bytes, inputs: Mapping[str, Tensor], results: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """`results` are those of the first run, which the trace goes on with."""
    kinds = [(result.dtype, result.dim()) for result in results.values()]

    class Node(torch.autograd.Function):
        @staticmethod
        def forward(*_: Any) -> tuple[Tensor, ...]:
            return tuple(result.clone() for result in results.values())

        @staticmethod
        def symbolic(graph: Any, *operands: Any) -> tuple[Any, ...]:
            names = {"inputs_s": list(inputs), "results_s": list(results)}
            made = graph.op(
                "rnnc::Equations", *operands, source_s=source.decode(), outputs=len(kinds), **names
            )
            values = made if isinstance(made, tuple) else (made,)
            for value, (dtype, rank) in zip(values, kinds, strict=True):
                value.setType(torch.TensorType.get().with_dtype(dtype).with_sizes([None] * rank))
            return values

    operands = [one if one.is_floating_point() else one.int() for one in inputs.values()]
    return dict(zip(results, Node.apply(*operands), strict=True))


def _reshaped(tensor: Tensor, leading: int, shape: tuple[int, ...]) -> Tensor:
    return tensor.reshape(*tensor.shape[:leading], *shape)


def _replay_cell(layer: Recurrent, returned: Any) -> Forward:
    trace = layer.trace()
    weights = {name: one.detach().clone() for name, one in trace.parameters(layer.cell).items()}
    ys, (ends, structure) = returned[0], pytree.tree_flatten(returned[1])
    shapes = [tuple(end.shape[1:]) for end in ends]
    y_shape = tuple(ys.shape[2:])
    results = {"y": ys, **{f"end{i}": end for i, end in enumerate(ends)}}

    def forward(xs: Tensor, state: Any, lengths: Tensor | None = None) -> tuple[Tensor, Any]:
        inputs = {"x": _reshaped(xs, 2, trace.shapes[0]), **weights}
        for i, start in enumerate(pytree.tree_leaves(state)):
            inputs[f"start{i}"] = _reshaped(start, 1, trace.shapes[i + 1])
        inputs |= {} if lengths is None else {"lengths": lengths}
        y, *lasts = _emit(trace.source(lengths is not None), inputs, results).values()
        lasts = [_reshaped(last, 1, shape) for last, shape in zip(lasts, shapes, strict=True)]
        return _reshaped(y, 2, y_shape), pytree.tree_unflatten(lasts, structure)

    return forward


def _replay_source(layer: Source, returned: dict[str, Tensor]) -> Forward:
    if layer._suffix != ".rnn":
        raise Error("a module from an ONNX file cannot be exported within another; export it alone")
    return lambda **inputs: _emit(layer._source, inputs | layer._weights(), returned)


def _replay_projected(layer: nn.RNNBase, returned: Any) -> Forward:
    y, finals = returned
    if isinstance(y, PackedSequence) or y.dim() != 3:
        raise Error("an LSTM with proj_size is exported only with a padded batch as its input")
    stack = Stack.of(layer)
    weights = {name: getattr(layer, name).detach().clone() for name, _ in stack.shapes}

    def by_cell(states: Any, mark: str) -> dict[str, Tensor]:
        return {
            f"{kind}{mark}_{cell}": state[i]
            for kind, state in zip(stack.state_widths, states, strict=True)
            for i, cell in enumerate(stack.cells)
        }

    def swapped(x: Tensor) -> Tensor:
        return x.transpose(0, 1) if layer.batch_first else x

    results = {"y": swapped(y), **by_cell(finals, "n")}

    def forward(input: Tensor, hx: Any = None) -> Any:
        inputs = {"x": swapped(input), **weights, **({} if hx is None else by_cell(hx, "0"))}
        outputs = _emit(source_of(stack, hx is not None, False, False), inputs, results)
        return swapped(outputs["y"]), tuple(
            torch.stack([outputs[f"{kind}n_{cell}"] for cell in stack.cells])
            for kind in stack.state_widths
        )

    return forward


def _replayer(layer: nn.Module) -> Callable[[Any, Any], Forward] | None:
    if isinstance(layer, Recurrent):
        return _replay_cell
    if isinstance(layer, Source):
        return _replay_source
    return _replay_projected if isinstance(layer, nn.LSTM) and layer.proj_size else None


@contextmanager
def _replacing_forward(layer: nn.Module, forward: Forward) -> Iterator[None]:
    own = vars(layer).get("forward")
    vars(layer)["forward"] = forward
    try:
        yield
    finally:
        del vars(layer)["forward"]
        vars(layer).update({"forward": own} if own else {})


@contextmanager
def as_equations(module: nn.Module, first_run: Callable[[], object]) -> Iterator[None]:
    """Within this, `module` can be traced once, on the arguments of `first_run`."""
    calls: deque[Forward] = deque()

    def noting(layer: nn.Module, replay: Callable[[Any, Any], Forward]) -> Forward:
        original = layer.forward

        def forward(*args: Any, **kwargs: Any) -> Any:
            returned = original(*args, **kwargs)
            calls.append(replay(layer, returned))
            return returned

        return forward

    layers = {layer: replay for layer in module.modules() if (replay := _replayer(layer))}
    with ExitStack() as stack:
        for layer, replay in layers.items():
            stack.enter_context(_replacing_forward(layer, noting(layer, replay)))
        first_run()
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(_replacing_forward(layer, lambda *a, **k: calls.popleft()(*a, **k)))
        yield
