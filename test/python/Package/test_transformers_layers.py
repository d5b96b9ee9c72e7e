"""Layers of the transformers package, rewritten as cells, give its outputs and gradients.

Each cell takes one step with the layer's own parameters. The package's plain PyTorch code runs
the whole sequence.
"""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import rnnc.torch
from support.training import assert_trains_alike

STEPS, BATCH, WIDTH, TAPS = 11, 3, 12, 4
HEADS, GROUPS, KEYS, VALUES = 4, 2, 5, 6


def convolved(conv, window, x):
    window = torch.cat([window, x[..., None]], -1)
    y = F.conv1d(window, conv.weight, conv.bias, groups=conv.groups)
    return F.silu(y[..., 0]), window[..., 1:]


def mamba_step(layer, x, window, h):
    u, gate = layer.in_proj(x).chunk(2, -1)
    u, window = convolved(layer.conv1d, window, u)
    low_rank, write, read = layer.x_proj(u).split([layer.time_step_rank, KEYS, KEYS], -1)
    step = F.softplus(layer.dt_proj(low_rank))
    h = (-step[..., None] * layer.A_log.exp()).exp() * h + (step * u)[..., None] * write[:, None]
    y = torch.einsum("nds,ns->nd", h, read) + layer.D * u
    return layer.out_proj(y * F.silu(gate)), (window, h)


def mamba():
    from transformers.models.mamba.modeling_mamba import MambaConfig, MambaMixer

    config = MambaConfig(hidden_size=WIDTH, state_size=KEYS, time_step_rank=2, conv_kernel=TAPS)
    return MambaMixer(config, 0), mamba_step, (2 * WIDTH, KEYS)


def for_each_head(x):
    return x.unflatten(1, (GROUPS, -1)).repeat_interleave(HEADS // GROUPS, 1)


def mamba2_step(layer, x, window, h):
    gate, mixed, step = layer.in_proj(x).split([HEADS * VALUES, window.shape[1], HEADS], -1)
    mixed, window = convolved(layer.conv1d, window, mixed)
    u = mixed[:, : HEADS * VALUES].unflatten(1, (HEADS, VALUES))
    write, read = map(for_each_head, mixed[:, HEADS * VALUES :].chunk(2, -1))
    step = F.softplus(step + layer.dt_bias)
    decay = (-step * layer.A_log.exp()).exp()
    h = decay[..., None, None] * h + torch.einsum("nh,nhp,nhs->nhps", step, u, write)
    y = (h @ read[..., None])[..., 0] + layer.D[:, None] * u
    return layer.out_proj(layer.norm(y.flatten(1), gate)), (window, h)


def mamba2():
    from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

    sizes = {"num_heads": HEADS, "head_dim": VALUES, "n_groups": GROUPS, "state_size": KEYS}
    config = Mamba2Config(hidden_size=WIDTH, conv_kernel=TAPS, chunk_size=4, **sizes)
    return Mamba2Mixer(config, 0), mamba2_step, (HEADS, VALUES, KEYS)


def gated_delta_step(layer, x, window, state):
    # The projections lay their parts side by side within each group of heads.
    share = HEADS // GROUPS * VALUES
    *qkv, gate = layer.in_proj_qkvz(x).unflatten(1, (GROUPS, -1)).split([KEYS] * 2 + [share] * 2, 2)
    beta, rate = (p.flatten(1) for p in layer.in_proj_ba(x).unflatten(1, (GROUPS, -1)).chunk(2, 2))
    mixed, window = convolved(layer.conv1d, window, torch.cat([p.flatten(1) for p in qkv], 1))
    q, k = map(for_each_head, mixed[:, : 2 * GROUPS * KEYS].chunk(2, 1))
    q, k = (p / (p.square().sum(-1, keepdim=True) + 1e-6).sqrt() for p in (q, k))
    v = mixed[:, 2 * GROUPS * KEYS :].unflatten(1, (HEADS, VALUES))
    decay = (-layer.A_log.exp() * F.softplus(rate + layer.dt_bias)).exp()
    state = decay[..., None, None] * state
    change = beta.sigmoid()[..., None] * (v - torch.einsum("nhk,nhkv->nhv", k, state))
    state = state + k[..., None] @ change[:, :, None]
    y = torch.einsum("nhk,nhkv->nhv", q / KEYS**0.5, state)
    y = layer.norm(y.reshape(-1, VALUES), gate.reshape(-1, VALUES))
    return layer.out_proj(y.view(len(x), -1)), (window, state)


def gated_delta():
    from transformers.models.qwen3_next import modeling_qwen3_next as qwen

    config = qwen.Qwen3NextConfig(
        hidden_size=WIDTH,
        linear_conv_kernel_dim=TAPS,
        linear_num_key_heads=GROUPS,
        linear_num_value_heads=HEADS,
        linear_key_head_dim=KEYS,
        linear_value_head_dim=VALUES,
    )
    return qwen.Qwen3NextGatedDeltaNet(config, 0), gated_delta_step, (HEADS, KEYS, VALUES)


class Cell(nn.Module):
    def __init__(self, layer, step):
        super().__init__()
        self.layer, self.step = layer, step

    def forward(self, x, state):
        return self.step(self.layer, x, *state)


@pytest.mark.parametrize("make", [mamba, mamba2, gated_delta])
def test_layer_matches_its_cell(make):
    torch.manual_seed(0)
    layer, step, shape = make()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.4)
    compiled = rnnc.torch.Recurrent(Cell(layer, step))
    compiled.schedule = "sequential"
    state = torch.zeros(BATCH, layer.conv1d.groups, TAPS - 1), torch.zeros(BATCH, *shape)

    def call(module, x):
        return (
            layer(x) if module is layer else compiled(x.transpose(0, 1), state)[0].transpose(0, 1)
        )

    x = torch.randn(BATCH, STEPS, WIDTH, requires_grad=True)
    assert_trains_alike(compiled, layer, x, call=call)
