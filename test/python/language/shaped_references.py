"""NumPy versions of the examples with shaped values, a head and a step at a time."""

import numpy as np

from language.cells import sigmoid
from language.references import RAGGED, example


def softplus(v):
    return np.logaddexp(0, v)


def silu(v):
    return v * sigmoid(v)


def rms_norm(v, gain):
    return gain * v / np.sqrt(np.mean(v**2, axis=-1, keepdims=True) + 1e-5)


def delayed(x, steps):
    return np.pad(x, ((steps, 0), (0, 0)))[: len(x)]


def causal_conv(x, taps, bias):
    """The last tap meets the present step."""
    return bias + sum(tap * delayed(x, lag) for lag, tap in enumerate(taps[::-1]))


def mamba_block(w, n, x):
    normed = rms_norm(x, w(f"expand.{n}.gain", 64))
    u, z = np.hsplit(normed @ w(f"expand.{n}.in_proj", 256, 64).T, 2)
    u = silu(causal_conv(u, w(f"select.{n}.taps", 4, 128, scale=5), w(f"select.{n}.bias", 128)))
    low_rank, b, c = np.hsplit(u @ w(f"select.{n}.x_proj", 36, 128).T, [4, 20])
    dt = softplus(low_rank @ w(f"select.{n}.dt_proj", 128, 4).T + w(f"select.{n}.dt_bias", 128))
    a = -np.exp(w(f"select.{n}.A_log", 128, 16, scale=5))
    h, y = np.zeros((128, 16)), w(f"select.{n}.skip", 128) * u
    for t in range(len(x)):
        h = np.exp(dt[t, :, None] * a) * h + np.outer(dt[t] * u[t], b[t])
        y[t] += h @ c[t]
    return (y * silu(z)) @ w(f"select.{n}.out_proj", 64, 128).T


@example(64)
def mamba(w, x):
    for n in (1, 2):
        x = x + mamba_block(w, n, x)
    return {"y": x}


@example(64)
def mamba2(w, x):
    """In the paper's dual form: attention under a mask of decays, with no state."""
    z, raw, dt = np.hsplit(x @ w("in_proj", 292, 64).T, [128, 288])
    mixed = silu(causal_conv(raw, w("taps", 4, 160, scale=5), w("bias", 160)))
    u, b, c = np.hsplit(mixed, [128, 144])
    dt = softplus(dt + w("dt_bias", 4))
    log_decay = np.cumsum(-np.exp(w("A_log", 4)) * dt, axis=0)
    heads = []
    for head, values in enumerate(np.hsplit(u, 4)):
        mask = np.tril(np.exp(np.tril(np.subtract.outer(log_decay[:, head], log_decay[:, head]))))
        heads.append((mask * (c @ b.T) * dt[:, head]) @ values + w("skip", 4, 1)[head] * values)
    return {"y": rms_norm(np.hstack(heads) * silu(z), w("gain", 128)) @ w("out_proj", 64, 128).T}


@example(64, RAGGED, S0=(4, 32, 32))
def gated_deltanet(w, x, S0):
    q, k, v = ((x @ w(name, 128, 64).T).reshape(-1, 4, 32) for name in ("Wq", "Wk", "Wv"))
    q, k = (u / np.sqrt(np.sum(u**2, axis=2, keepdims=True) + 1e-6) for u in (q, k))
    alpha, beta = sigmoid(-x @ w("Wa", 4, 64).T), sigmoid(x @ w("Wb", 4, 64).T)
    state, y = S0.copy(), np.empty_like(v)
    for at in np.ndindex(len(x), 4):
        _, head = at
        erase = np.eye(32) - beta[at] * np.outer(k[at], k[at])
        state[head] = alpha[at] * erase @ state[head] + beta[at] * np.outer(k[at], v[at])
        y[at] = q[at] @ state[head]
    return {"y": y.reshape(-1, 128) @ w("Wo", 64, 128).T, "Sn": state}


@example(64)
def mlstm(w, x):
    """Without the running maximum, which changes no result and which float64 can do without."""
    q, k = ((x @ w(f"mlstm.{name}", 64, 64).T).reshape(-1, 4, 16) for name in ("Wq", "Wk"))
    v = (x @ w("mlstm.Wv", 128, 64).T).reshape(-1, 4, 32)
    i, f = np.hsplit(x @ w("mlstm.Wg", 8, 64).T + w("mlstm.b", 8), 2)
    memory, normaliser, y = np.zeros((4, 16, 32)), np.zeros((4, 16)), np.empty_like(v)
    for at in np.ndindex(len(x), 4):
        _, head = at
        key = np.exp(i[at]) * k[at] / 4
        memory[head] = sigmoid(f[at]) * memory[head] + np.outer(key, v[at])
        normaliser[head] = sigmoid(f[at]) * normaliser[head] + key
        y[at] = q[at] @ memory[head] / max(abs(normaliser[head] @ q[at]), 1)
    return {"y": y}


@example(16)
def lru(w, x):
    eigenvalues = np.exp(-np.exp(w("nu", 64, scale=4)) + 1j * np.exp(w("theta", 64)))
    b = w("B_re", 64, 16) + 1j * w("B_im", 64, 16)
    c = w("C_re", 16, 64) + 1j * w("C_im", 16, 64)
    h = np.sqrt(1 - abs(eigenvalues) ** 2) * (x @ b.T)
    for t in range(1, len(x)):
        h[t] += eigenvalues * h[t - 1]
    return {"y": (h @ c.T).real + w("skip", 16) * x}


@example((3, 12, 16))
def conv_lstm(w, x):
    filters, bias = w("lstm.W", 32, 11, 3, 3, scale=0.4), w("lstm.b", 32, 1, 1)
    y = np.empty((len(x), 8, 12, 16))
    h = c = np.zeros(y.shape[1:])
    for t, frame in enumerate(x):
        padded = np.pad(np.concatenate([frame, h]), ((0, 0), (1, 1), (1, 1)))
        patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
        i, f, g, o = np.split(np.tensordot(filters, patches, ([1, 2, 3], [0, 3, 4])) + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = y[t] = sigmoid(o) * np.tanh(c)
    return {"y": y}


@example(2, source="z", sequence="estimate")
def kalman(w, z):
    f, h, q, r = w("F", 4, 4), w("H", 2, 4), w("Q", 4, 4), w("R", 2, 2)
    x, p, estimates = np.zeros(4), np.zeros((4, 4)), np.empty((len(z), 4))
    for t, measured in enumerate(z):
        x, p = f @ x, f @ p @ f.T + q @ q.T
        gain = np.linalg.solve(h @ p @ h.T + r @ r.T, h @ p).T
        x = estimates[t] = x + gain @ (measured - h @ x)
        p = (np.eye(4) - gain @ h) @ p
    return {"estimate": estimates, "covariance": p}


def scoped(w, prefix):
    return lambda name, *shape: w(prefix + name, *shape)


def layer_norm(w, name, x, epsilon=1e-5):
    normed = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon)
    return normed * w(f"{name}.weight", 64) + w(f"{name}.bias", 64)


def mix(u, share):
    return u + (delayed(u, 1) - u) * share


def time_mixing(w, u, first_values):
    """Returns what the block adds, and its values."""

    def vector(name):
        return w(name, 1, 1, 64).ravel()

    def low_rank(name, x, between=lambda v: v):
        return between(x @ w(f"{name}1", 32, 64).T) @ w(f"{name}2", 64, 32).T

    xr, xw, xk, xv, xa, xg = (mix(u, share) for share in w("x_rwkvag", 6, 1, 64))
    r = xr @ w("receptance.weight", 64, 64).T
    k = xk @ w("key.weight", 64, 64).T
    v = xv @ w("value.weight", 64, 64).T
    decay = np.exp(-0.606531 * sigmoid(vector("w0") + low_rank("w", xw, np.tanh)))
    a = sigmoid(vector("a0") + low_rank("a", xa))
    kappa = k * vector("k_k")
    kappa /= np.linalg.norm(kappa, axis=1, keepdims=True)
    k += k * vector("k_a") * (a - 1)
    if first_values is not None:
        v += (first_values - v) * sigmoid(vector("v0") + low_rank("v", xv))

    state, y = np.zeros((64, 64)), np.empty_like(u)
    for t in range(len(u)):
        transition = np.diag(decay[t]) - np.outer(kappa[t], kappa[t] * a[t])
        state = state @ transition + np.outer(v[t], k[t])
        y[t] = state @ r[t]
    y = layer_norm(w, "ln_x", y, 64e-5) + v * np.sum(r * k * w("r_k", 1, 64), axis=1, keepdims=True)
    return (y * low_rank("g", xg, sigmoid)) @ w("output.weight", 64, 64).T, v


def channel_mixing(w, u):
    hidden = mix(u, w("x_k", 1, 1, 64).ravel()) @ w("key.weight", 256, 64).T
    return np.maximum(hidden, 0) ** 2 @ w("value.weight", 64, 256).T


def rwkv7(w, tokens):
    x, first_values = layer_norm(w, "blocks.0.ln0", w("emb.weight", 256, 64)[tokens]), None
    for n in range(12):
        block = scoped(w, f"blocks.{n}.")
        said, values = time_mixing(scoped(block, "att."), layer_norm(block, "ln1", x), first_values)
        if n == 0:
            first_values = values
        x = x + said
        x = x + channel_mixing(scoped(block, "ffn."), layer_norm(block, "ln2", x))
    return {"logits": layer_norm(w, "ln_out", x) @ w("head.weight", 256, 64).T}
