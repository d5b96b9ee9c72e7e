"""ONNX's LSTM, GRU and RNN in float64 NumPy.

rnnc's interpreter shares the importer with the compiler, and ONNX Runtime refuses layout=1 and
aborts on some empty inputs. This oracle has neither gap; test_random_networks.py holds it to
ONNX Runtime.
"""

import numpy as np

from support.networks import tensor_name

# Name: (function, the defaults of the alpha and beta that it takes).
ACTIVATIONS = {
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Tanh": (np.tanh, ()),
    "Sigmoid": (lambda x: 0.5 + 0.5 * np.tanh(x / 2), ()),
    "Affine": (lambda x, a, b: a * x + b, (1.0, 0.0)),
    "LeakyRelu": (lambda x, a: np.where(x < 0, a * x, x), (0.01,)),
    "ThresholdedRelu": (lambda x, a: np.where(x > a, x, 0), (1.0,)),
    "ScaledTanh": (lambda x, a, b: a * np.tanh(b * x), (None, None)),
    "HardSigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "Elu": (lambda x, a: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x), (1.0,)),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), ()),
}
DEFAULT_ACTIVATIONS = {
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
    "GRU": ("Sigmoid", "Tanh"),
    "RNN": ("Tanh",),
}


def _activations(layer, direction):
    given = iter(layer.activation_alpha or ()), iter(layer.activation_beta or ())

    def bind(name):
        function, defaults = ACTIVATIONS[name]
        parameters = [next(given[index], default) for index, default in enumerate(defaults)]
        return lambda x: function(x, *parameters)

    defaults = DEFAULT_ACTIVATIONS[layer.op]
    functions = [bind(name) for name in layer.activations or defaults * layer.directions]
    return functions[direction * len(defaults) :][: len(defaults)]


def _step(layer, activations, weights, x, h, c):
    """Advances one row by one step, and returns its new h and c."""
    bound = layer.clip or np.inf

    def gate(activation, total):
        return activations[activation](np.clip(total, -bound, bound))

    input_bias, state_bias = np.split(weights["B"], 2) if layer.bias else (0, 0)
    from_x, from_h = weights["W"] @ x + input_bias, weights["R"] @ h + state_bias
    if layer.op == "RNN":
        return gate(0, from_x + from_h), c
    if layer.op == "GRU":
        z, r, _ = np.split(gate(0, from_x + from_h), 3)
        if layer.linear_before_reset:
            recurrent = r * np.split(from_h, 3)[2]
        else:
            recurrent = np.split(weights["R"] @ (r * h) + state_bias, 3)[2]
        return (1 - z) * gate(1, np.split(from_x, 3)[2] + recurrent) + z * h, c
    i, o, f, candidate = np.split(from_x + from_h, 4)
    peep_i, peep_o, peep_f = np.split(weights["P"], 3) if layer.peepholes else (0, 0, 0)
    i = gate(0, i + peep_i * c)
    f = 1 - i if layer.input_forget else gate(0, f + peep_f * c)
    c = f * c + i * gate(1, candidate)
    return gate(0, o + peep_o * c) * activations[2](c), c


def _run_layer(layer, weights, x, lengths, h0, c0):
    y = np.zeros((len(x), *h0.shape))
    hn, cn = np.zeros(h0.shape), np.zeros(h0.shape)
    for d in range(layer.directions):
        activations = _activations(layer, d)
        own = {stem: array[d].astype(np.float64) for stem, array in weights.items()}
        backward = d == 1 or layer.direction == "reverse"
        for row, length in enumerate(lengths):
            h, c = h0[d, row], c0[d, row]
            for t in range(length)[:: -1 if backward else 1]:
                h, c = _step(layer, activations, own, x[t, row], h, c)
                y[t, d, row], hn[d, row], cn[d, row] = h, h, c
    return y, hn, cn


def evaluate(network, inputs):
    """The network's outputs, by name."""

    def swap(array):
        return array.swapaxes(0, 1) if network.layout else array

    tensors = network.weights | inputs
    x = swap(inputs["x"])
    steps, batch, _ = x.shape
    lengths = inputs.get("lengths", [steps] * batch)
    outputs = {}
    for index, layer in enumerate(network.layers):
        names = {stem: tensor_name(stem, index) for stem in "WRBP"}
        weights = {stem: tensors[name] for stem, name in names.items() if name in tensors}
        initial = np.zeros((2, layer.directions, batch, layer.hidden_size))
        for state, letter in zip(initial, "hc", strict=True):
            for name in (tensor_name(f"{letter}0", index), tensor_name(f"learned_{letter}", index)):
                if name in tensors:
                    state[:] = swap(tensors[name])
        y, hn, cn = _run_layer(layer, weights, x, lengths, *initial)
        outputs["y"] = y.transpose(2, 0, 1, 3) if network.layout else y
        outputs[tensor_name("hn", index)], outputs[tensor_name("cn", index)] = swap(hn), swap(cn)
        x = np.concatenate(y.swapaxes(0, 1), axis=-1)
    return {name: outputs[name] for name in network.output_shapes(steps, batch)}
