"""Feeds ragged batches to compiled models, whole or in chunks."""

import ctypes
import itertools

import numpy as np


def poison_padding(sequence, lengths):
    """Padding becomes NaN, so that it shows if it leaks."""
    poisoned = sequence.copy()
    poisoned[np.arange(len(sequence))[:, None] >= lengths] = np.nan
    return poisoned


def run_in_chunks(model, inputs, sequences, chunks):
    """Streams from the start, and gives what one call would. `sequences` names those with steps.

    `chunks` has the sizes of the first calls, and one more call takes the rest.
    """
    steps = len(next(inputs[name] for name in inputs if name in sequences))
    bounds = np.minimum([0, *np.cumsum(chunks), steps], steps).tolist()
    model.reset()
    results = []
    for start, end in itertools.pairwise(bounds):
        chunk = {name: x[start:end] if name in sequences else x for name, x in inputs.items()}
        if "len" in inputs:
            chunk["len"] = np.clip(inputs["len"] - start, 0, end - start)
        results.append(model.run(chunk))
    return {
        name: np.concatenate([result[name] for result in results]) if name in sequences else final
        for name, final in results[-1].items()
    }


def run_backward(model, inputs, cotangents):
    """Returns a training library's outputs and its gradients, both by their plain names."""
    results = model.run(inputs)
    saved = {name: results.pop(name) for name in list(results) if name.startswith("saved/")}
    seeds = {f"grad/{name}": value for name, value in cotangents.items()}
    gradients = model.backward(inputs | saved | seeds)
    return results, {name.removeprefix("grad/"): value for name, value in gradients.items()}


def workspace_bytes(model, steps, batch, prefix="model"):
    function = getattr(ctypes.CDLL(str(model.path)), f"{prefix}_workspace_bytes")
    function.argtypes, function.restype = [ctypes.c_int64] * 2, ctypes.c_int64
    return function(steps, batch)
