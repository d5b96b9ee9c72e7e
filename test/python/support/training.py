"""Compares two PyTorch modules' results and gradients."""

import torch
from torch.utils import _pytree as pytree


def tensors_in(nest):
    return [t for t in pytree.tree_leaves(nest) if torch.is_tensor(t) and t.is_floating_point()]


def results_and_gradients(module, call, arguments):
    """`call(module, *arguments)` gives the results, which enter a loss with random weights."""
    torch.manual_seed(1)
    results = tensors_in(call(module, *arguments))
    generator = torch.Generator().manual_seed(2)
    loss = sum((r * torch.randn(r.shape, generator=generator)).sum() for r in results)
    wanted = [t for t in (*tensors_in(arguments), *module.parameters()) if t.requires_grad]
    return [*results, *torch.autograd.grad(loss, wanted)]


def assert_all_close(actual, expected):
    """Within 1e-4 of each tensor's largest value."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4 * wanted.abs().max().item())


def assert_trains_alike(ours, theirs, *arguments, call=lambda module, *given: module(*given)):
    assert_all_close(*(results_and_gradients(module, call, arguments) for module in (ours, theirs)))
