"""Runs a cell once under autograd, and records what it computes and where gradients flow.

Autograd itself says which tensors carry a gradient, so every way to stop one is seen. An
autograd.Function shows in the `grad_fn` of its outputs, however it was called.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .._native import Error
from ._backward_checks import check_absent_gradients
from ._graph import (
    CustomCall,
    Node,
    constant,
    dependents,
    filled,
    in_order,
    part_of,
    straight_through,
    substitute,
)
from ._lowering import FIRST_RESULTS, LOWERINGS

_FILLED = {
    form.format(value)
    for form in ("{}", "{}_like", "new_{}")
    for value in ("zeros", "ones", "full", "empty")
}
_HOOK = "hooks are not supported; an autograd.Function can change a gradient instead"
_LEAVES_PYTORCH = "what happens to values outside PyTorch cannot be traced"
_OWN_GRADIENTS = "a step cannot run autograd or read its results"
# These pass by the dispatcher, or mean something else in a single step.
_REFUSED_FUNCTIONS = {
    **dict.fromkeys(("register_hook", "register_post_accumulate_grad_hook", "grad_fn"), _HOOK),
    **dict.fromkeys(("numpy", "tolist", "__array__", "__dlpack__", "apply_"), _LEAVES_PYTORCH),
    "__deepcopy__": "its copy cannot be traced; use clone()",
    **dict.fromkeys(("backward", "grad", "retain_grad"), _OWN_GRADIENTS),
    "data =": "autograd does not see the change; write x + (y - x).detach() instead",
}
_READ_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor", "__getitem__", "__setitem__")
_CONVERSIONS = ("__bool__", "__float__", "__int__", "__index__", "item")


class _ReadsValues(Error):
    def __init__(self, reader: str = "it") -> None:
        super().__init__(
            f"the cell cannot be traced: {reader} turns a tensor into a Python value, as item() and"
            " a branch on data do; torch.where chooses between tensors"
        )


def _reads_values_unseen(name: str, args: Any, keywords: dict[str, Any]) -> bool:
    """PyTorch hides from the dispatcher how it makes a tensor from a list of tensors."""
    if name in _CONVERSIONS:
        return torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
    if name not in _READ_LISTS:
        return False
    given = [*args, *keywords.values()]
    if name.startswith("__") and isinstance(args[1], tuple):
        given[1:2] = args[1]
    return any(
        isinstance(one, list | tuple) and pytree.tree_any(torch.is_tensor, one) for one in given
    )


class _FunctionFilter(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = getattr(func.__self__, "__name__", "") + (" =" if name == "__set__" else "")
        if name in _REFUSED_FUNCTIONS:
            raise Error(f"the cell uses '{name}': {_REFUSED_FUNCTIONS[name]}")
        if _reads_values_unseen(name, args, kwargs or {}):
            raise Error("the cell makes a tensor from a list of tensors; use torch.stack")
        try:
            return func(*args, **(kwargs or {}))
        except _ReadsValues:
            # The cell's own code shows no such read where a function like one_hot makes it.
            raise _ReadsValues("it" if name in _CONVERSIONS else f"its '{name}'") from None


@dataclass
class _Known:
    tensor: Tensor
    node: Node
    is_from_outside: bool = False
    is_saved: bool = False  # by autograd, for a backward


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _addresses(tensor: Tensor) -> Tensor:
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    return torch.arange(count).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _overwrite(places: Tensor, old: Tensor, new: Tensor) -> Tensor:
    return torch.cat([old.reshape(-1), new.reshape(-1)])[places]


def _on_a_copy(function: Callable[..., Any], first: Tensor, *args: Any, **keywords: Any) -> Any:
    return function(first.clone(), *args, **keywords)


def _recall(kept: tuple[Tensor, int]) -> Tensor:
    if kept[0]._version != kept[1]:
        raise Error("a tensor that it saved has been changed in place")
    return kept[0]


class Recorder(TorchDispatchMode):
    """`outside` are the step's arguments and the tensors that the cell holds."""

    def __init__(self, outside: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._known: dict[int, _Known] = {}
        self._by_storage: dict[int, list[_Known]] = defaultdict(list)
        self._by_edge: dict[tuple[Any, int], Node] = {}  # by grad_fn and output_nr
        self._without_edge: list[Tensor] = []
        self._contexts: dict[Node, Any] = {}  # each custom call's grad_fn
        self._detached: dict[Node, Node] = {}
        # For each recorded change through a view, the base's id and its grad_fn until then.
        self._overwritten: set[tuple[int, Any]] = set()
        self._is_in_backward = False
        self.leaves = [self._add_leaf("outside", tensor) for tensor in outside]
        for tensor in outside:
            self._known[id(tensor)].is_from_outside = True
            self._note_edge(tensor)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Dynamo is not running, and takes a second to import.

    @contextmanager
    def recording(self) -> Iterator[None]:
        # The caller's hooks, such as a checkpoint's, must not count what tracing saves.
        with torch.autograd.graph.saved_tensors_hooks(self._keep, _recall), self, _FunctionFilter():
            yield

    def _keep(self, tensor: Tensor) -> tuple[Tensor, int]:
        kept = tensor.detach()
        if id(kept) in self._known:
            self._known[id(kept)].is_saved = True
        return kept, tensor._version

    def _remember(self, tensor: Tensor, node: Node) -> None:
        if id(tensor) not in self._known:
            self._known[id(tensor)] = _Known(tensor, node)
            self._by_storage[_storage(tensor)].append(self._known[id(tensor)])
        self._known[id(tensor)].node = node

    def _add_leaf(self, name: str, tensor: Tensor) -> Node:
        node = Node(name, shape=tuple(tensor.shape), dtype=tensor.dtype)
        node.has_gradient = tensor.requires_grad
        self._remember(tensor, node)
        return node

    def _note_edge(self, tensor: Tensor) -> None:
        if tensor.grad_fn is None or self._is_in_backward:
            return
        known, context = self._known[id(tensor)], tensor.grad_fn
        is_custom = isinstance(context, BackwardCFunction) and not known.is_from_outside
        if is_custom and (context, tensor.output_nr) not in self._by_edge:
            self._add_call(context)
        self._by_edge.setdefault((context, tensor.output_nr), known.node)

    def _add_call(self, context: Any) -> None:
        outputs: dict[int, _Known] = {}
        for known in self._known.values():
            if known.tensor.requires_grad and known.tensor.grad_fn is context:
                outputs.setdefault(known.tensor.output_nr, known)
        name = type(context).__name__.removesuffix("Backward")
        call = CustomCall(name, args=([known.node for known in outputs.values()], [], []))
        call.has_gradient, call.numbers = True, list(outputs)
        self._contexts[call] = context
        for i, known in enumerate(outputs.values()):
            computed = known.node
            known.node = part_of(call, i, computed.shape, computed.dtype)
            self._detached[known.node] = self._detach(computed)
            self._by_edge[context, known.tensor.output_nr] = known.node
            # After mark_dirty, the gradients of the output's earlier views pass through the call.
            for view, merged in self._overlapping(known.tensor, known.node):
                is_output = any(view is output for output in outputs.values())
                if view.tensor._base is known.tensor and not is_output:
                    self._detached[merged], view.node = self._detach(view.node), merged

    def _check_history(self, base: Tensor) -> None:
        """Autograd hides the backward of a function that marks a view as dirty."""
        history = base.grad_fn
        if history is None or not history.name().endswith("CopySlices"):
            return
        is_recorded = (id(base), history.next_functions[0][0]) in self._overwritten
        if not (is_recorded or self._known[id(base)].is_from_outside):
            raise Error(
                "an autograd.Function of the cell changes a view in place (mark_dirty); give it a"
                " clone of the view"
            )

    def _detach(self, node: Node) -> Node:
        if node.has_gradient and node not in self._detached:
            self._detached[node] = Node(
                "detach", Tensor.detach, (node,), {}, node.shape, node.dtype
            )
        return self._detached.get(node, node)

    def node_of(self, tensor: Tensor) -> Node:
        """The tensor as an operator would read it now."""
        known = self._known.get(id(tensor))
        if known is None:
            raise Error(
                f"the cell uses a tensor of shape {list(tensor.shape)} that cannot be found again"
                " in each call; make it an attribute of the cell"
            )
        is_followed = tensor.requires_grad and torch.is_grad_enabled()
        if is_followed and id(base := _base(tensor)) in self._known:
            self._check_history(base)
            self._note_edge(base)
        self._note_edge(tensor)
        return known.node if is_followed else self._detach(known.node)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            # Autograd gives a result its grad_fn only after this method has returned it.
            while self._without_edge:
                self._note_edge(self._without_edge.pop())
            return self._record(func, args, kwargs or {})

    def _record(self, overload: Any, args: Any, keywords: dict[str, Any]) -> Any:
        name = overload._opname
        if name == "lift_fresh":
            self._remember(args[0], constant(args[0].clone()))
            return args[0]
        if name == "detach":
            # Autograd also detaches what it saves, which reads no gradient.
            with torch.no_grad():
                node = self.node_of(args[0])
            self._remember(result := overload(*args), node)
            return result
        if name.removesuffix("_") == "rrelu_with_noise" and not any(args[4:5]):
            # In evaluation it draws nothing. Bounds that have their defaults are left out.
            lower = args[2] if len(args) > 2 else 1 / 8
            upper = args[3] if len(args) > 3 else 1 / 3
            leaky = torch.ops.aten.leaky_relu_ if name.endswith("_") else torch.ops.aten.leaky_relu
            return self._record(leaky.default, (args[0], (lower + upper) / 2), {})
        changed = self._check(overload, args, keywords)
        nodes, named = substitute((args, keywords), self.node_of, Tensor)
        result = overload(*args, **keywords)
        function = overload if changed is None else partial(_on_a_copy, overload)
        name = name if changed is None else name.removesuffix("_")
        make = partial(Node, name, function, tuple(nodes), named, overload=overload)
        if isinstance(result, Tensor):
            node = make(tuple(result.shape), result.dtype)
            if name in _FILLED:
                is_set = "empty" not in name and result.numel()
                node = filled(node.shape, result.reshape(-1)[0].item() if is_set else 0, node.dtype)
            node = LOWERINGS[name](node) if name in LOWERINGS else node
            if changed is not None and torch.Tag.inplace_view not in overload.tags:
                node = self._change(changed, node)
            self._add_result(result, node)
        elif isinstance(result, list | tuple):
            node = make()
            for i, part in enumerate(result):
                if isinstance(part, Tensor):
                    self._add_result(part, part_of(node, i, part.shape, part.dtype))
            if name in FIRST_RESULTS:
                self._remember(result[0], FIRST_RESULTS[name](node))
        elif result is not None and any(one.name == "outside" for one in in_order([make()])):
            raise _ReadsValues
        return result

    def _add_result(self, tensor: Tensor, node: Node) -> None:
        self._remember(tensor, node)
        self._without_edge.append(tensor)

    def _check(self, overload: Any, args: Any, keywords: dict[str, Any]) -> Tensor | None:
        """Refuses what would leave a mark, before it runs. Gives the tensor that it changes."""
        name = overload._opname
        if torch.Tag.nondeterministic_seeded in overload.tags:
            raise Error(f"the cell's '{name}' draws random numbers, which is not supported")
        if name == "native_batch_norm" and args[5]:
            raise Error("the cell's batch norm works across the rows of the batch in training")
        if name == "mkldnn_rnn_layer":
            raise Error("the cell calls nn.LSTM, which runs a whole sequence; use nn.LSTMCell")
        written = {
            i: args[i] if i < len(args) else keywords.get(argument.name)
            for i, argument in enumerate(overload._schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        }
        if not written:
            return None
        for tensor in filter(torch.is_tensor, pytree.tree_leaves(written)):
            sharing = self._by_storage[_storage(tensor)]
            if torch.Tag.inplace_view in overload.tags:
                sharing = [known for known in sharing if known.tensor is tensor]
            if any(known.is_from_outside for known in sharing):
                raise Error(f"the cell's '{name}' changes its arguments or buffers in place")
        if list(written) != [0] or not isinstance(args[0], Tensor):
            raise Error(f"the cell's '{name}' writes in place to 'out' or to several tensors")
        return args[0]

    def _change(self, changed: Tensor, node: Node) -> Node:
        """Gives each tensor that shares the changed memory its new value, and returns its own."""
        is_seen = torch.is_grad_enabled() and node.has_gradient
        self._without_edge.append(base := _base(changed))
        if changed is not base and (is_seen or (torch.is_grad_enabled() and base.requires_grad)):
            self._overwritten.add((id(base), base.grad_fn))
        for known, merged in self._overlapping(changed, node):
            if known.is_saved and not (is_seen or self._is_in_backward):
                raise Error(
                    "the cell changes in place, unseen by autograd, a tensor that a backward"
                    " needs; write x + (y - x).detach() instead"
                )
            alias = known.tensor
            is_followed = torch.is_grad_enabled() and _base(alias) is base
            keeps_history = alias.requires_grad and not (is_followed or self._is_in_backward)
            known.node = straight_through(merged, known.node) if keeps_history else merged
        return self._known[id(changed)].node

    def _overlapping(self, changed: Tensor, node: Node) -> Iterator[tuple[_Known, Node]]:
        yield self._known[id(changed)], node
        others = [one for one in self._by_storage[_storage(changed)] if one.tensor is not changed]
        if not others:
            return
        origins = torch.full((changed.untyped_storage().nbytes() // changed.element_size(),), -1)
        origins[_addresses(changed).reshape(-1)] = torch.arange(changed.numel())
        for known in others:
            alias, found = known.tensor, origins[_addresses(known.tensor)]
            if found.ge(0).any():
                kept = torch.arange(alias.numel()).view(alias.shape)
                merge = partial(_overwrite, torch.where(found < 0, kept, found + alias.numel()))
                sources, shape = (known.node, node), tuple(alias.shape)
                yield known, Node("overwrite", merge, sources, {}, shape, alias.dtype)

    def follow_gradients(self, results: Sequence[Node]) -> set[Node]:
        """The nodes that a gradient of the results reaches. Records each backward on its way."""
        reached, stack = set[Node](), list(results)
        while stack:
            node = stack.pop()
            if node in reached or not node.has_gradient:
                continue
            reached.add(node)
            if isinstance(node, CustomCall) and node in self._contexts:
                try:
                    self._record_backward(node, self._contexts[node])
                except Exception as error:
                    cause = f"the backward of '{node.name}' cannot be traced: {error}"
                    raise Error(cause) from error
            stack += node.args[1] if isinstance(node, CustomCall) else node.sources
        return reached

    def _input_of(self, edge: tuple[Any, int]) -> Node:
        if hasattr(edge[0], "variable") and id(edge[0].variable) in self._known:
            return self._known[id(edge[0].variable)].node
        if edge not in self._by_edge and isinstance(edge[0], BackwardCFunction):
            self._add_call(edge[0])
        if edge not in self._by_edge:
            raise Error("one of its inputs cannot be found again in each call")
        return self._by_edge[edge]

    def _record_backward(self, call: CustomCall, context: Any) -> None:
        inputs = [self._input_of(edge) for edge in context.next_functions if edge[0] is not None]
        self._is_in_backward = True
        given = [torch.zeros(one.shape, dtype=one.dtype) for one in context._input_metadata]
        for gradient in given:
            self._remember(gradient, filled(gradient.shape, 0, gradient.dtype))
        call.arriving = [self._add_leaf("outside", given[number]) for number in call.numbers]
        with self.recording(), torch.no_grad():
            found = context.apply(*given)
            found = found if isinstance(found, tuple) else (found,)
            needed = context.needs_input_grad
            if len(found) < len(needed):
                raise Error(f"it gives {len(found)} gradients for {len(needed)} inputs")
            wanted = [one for one, is_needed in zip(found, needed, strict=False) if is_needed]
            pairs = [
                (node, gradient.sum_to_size(node.shape).to(node.dtype))
                for node, gradient in zip(inputs, wanted, strict=True)
                if gradient is not None
            ]
        with torch.no_grad():
            call.leaving = [self.node_of(gradient) for _, gradient in pairs]
        nodes = in_order(call.leaving)
        own = dependents(nodes, call.arriving)
        read = [source for node in nodes if node in own for source in node.sources]
        saved = [node for node in dict.fromkeys([*read, *call.leaving]) if node not in own]
        call.args = (call.args[0], [node for node, _ in pairs], saved)
        call.sources = [node for nodes in call.args for node in nodes]
        check_absent_gradients(context, call.numbers)
