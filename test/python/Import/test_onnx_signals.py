"""Fourier transforms against NumPy's."""

import numpy as np
import pytest

from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 7, 60, 127, 131, 400, 1006, 4096])
def test_any_length(length, build):
    model = build(
        parse(
            f"""(float[N, {length}, 2] z, float[N, {length}, 1] x) => (forth, back, half, again)
            <int64 n = {{{length}}}> {{
                forth = DFT(z)
                back = DFT<inverse = 1>(z)
                half = DFT<onesided = 1>(x)
                again = DFT<onesided = 1, inverse = 1>(half, n)
            }}"""
        )
    )
    z, x = noise(3, length, 2) / length**0.5, noise(3, length, 1, seed=1) / length**0.5
    z, x = z.astype(np.float32), x.astype(np.float32)
    numbers = z[..., 0].astype(complex) + 1j * z[..., 1]
    expected = {
        "forth": as_parts(np.fft.fft(numbers)),
        "back": as_parts(np.fft.ifft(numbers)),
        "half": as_parts(np.fft.rfft(x[..., 0].astype(float))),
        "again": x,
    }
    assert_close(model.run({"z": z, "x": x}), expected)


def test_a_given_length_cuts_or_pads_an_open_axis(build):
    model = build(parse("(float[2, T, 3, 1] x) => (y) <int64 n = {12}> { y = DFT(x, n) }"))
    for steps in (1, 12, 30):
        x = noise(2, steps, 3, 1)
        assert_close(model.run({"x": x}), {"y": as_parts(np.fft.fft(x[..., 0], 12, 1))})


def test_mel_spectrogram_at_any_length(build):
    graph = parse(
        """(float[N, T, 1] x) => (float[N, F, 20] y)
        <int64 n = {400}, int64 hop = {160}, int64 mels = {20}, int64 rate = {16000},
         float low = {20}, float high = {7600}, int64[1] last = {-1}> {
            window = HannWindow(n)
            spectra = STFT(x, hop, window, n)
            sizes = ReduceL2<keepdims = 0>(spectra, last)
            filters = MelWeightMatrix(mels, n, rate, low, high)
            y = MatMul(sizes, filters)
        }"""
    )
    model = build(graph)
    for shape in [(1, 400, 1), (3, 2001, 1)]:
        inputs = {"x": noise(*shape) / 10}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


def test_a_constant_signal_has_a_phase_in_every_bin(build):
    """Only the window's rounding keeps these bins from 0, and a vocoder divides by them."""
    window = (0.5 - 0.5 * np.cos(np.arange(20, dtype=np.float32) * np.float32(np.pi / 10))).tolist()
    graph = parse(
        f"""(float[N, 20, 1] x) => (y)
        <float[20] w = {{{", ".join(f"{w:.12f}" for w in window)}}}, int64 hop = {{5}}>
        {{ y = STFT(x, hop, w) }}"""
    )
    levels = noise(300, 1, 1)
    spectra = build(graph).run({"x": np.repeat(levels, 20, 1)})["y"][:, 0]
    expected = levels[:, 0].astype(float) * np.fft.rfft(np.float32(window).astype(float))
    np.testing.assert_allclose(spectra[..., 0] + 1j * spectra[..., 1], expected, 1e-4, 1e-15)
