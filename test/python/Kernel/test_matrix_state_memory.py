"""Neither streaming nor training holds a matrix state for each step."""

import numpy as np
import pytest

import rnnc
from language.batches import workspace_bytes
from language.harness import write_model

HEADS, KEYS, VALUES = 4, 64, 64
STATE_BYTES = 4 * HEADS * KEYS * VALUES
HEADER = f"""\
size H = {HEADS}, K = {KEYS}, V = {VALUES}
axis t: T
input q[t]: [H, K], k[t]: [H, K], v[t]: [H, V], g[t]: [H, 1]
output y = einsum("hk,hkv->hv", q[t], S[t])
"""
UPDATES = {
    "decay": "S[t] = reshape(sigmoid(g[t]), H, 1, 1) * S[t-1] + outer(k[t], v[t])",
    "delta": 'S[t] = S[t-1] + outer(k[t], g[t] * (v[t] - einsum("hk,hkv->hv", k[t], S[t-1])))',
    "gated": """kept[t] = reshape(sigmoid(g[t]), H, 1, 1) * S[t-1]
S[t] = kept[t] + outer(k[t], v[t] - einsum("hk,hkv->hv", k[t], kept[t]))""",
}


@pytest.mark.parametrize(("update", "threads"), [("decay", 1), ("delta", 2)])
def test_stream_needs_the_same_workspace_at_any_length(update, threads, tmp_path):
    path = write_model(tmp_path, HEADER + UPDATES[update])
    model = rnnc.compile(path, stream=True, threads=threads)
    assert workspace_bytes(model, 1_000_000, 1) == workspace_bytes(model, 1000, 1)
    assert 0 < workspace_bytes(model, 1000, 1) < 32 * STATE_BYTES


@pytest.mark.parametrize(("update", "threads"), [("decay", 2), ("delta", 1), ("gated", 2)])
def test_training_keeps_few_states(update, threads, tmp_path):
    """One state in 16 is saved. The backward pass may keep as many again, and some vectors."""
    path = write_model(tmp_path, HEADER + UPDATES[update])
    model, steps = rnnc.compile(path, train=True, threads=threads), 512
    widths = {"q": KEYS, "k": KEYS, "v": VALUES, "g": 1}
    results = model.run({name: np.zeros((steps, 1, HEADS, n)) for name, n in widths.items()})
    saved = sum(array.nbytes for name, array in results.items() if name.startswith("saved/"))
    assert 0 < saved < steps * STATE_BYTES / 8
    for half in ("model_forward", "model_backward"):
        short, long = (workspace_bytes(model, n * steps, 1, half) for n in (1, 2))
        assert 0 <= long - short < steps * STATE_BYTES / 8, half
