"""Resize and ConvTranspose, with open sizes, against ONNX Runtime."""

import numpy as np
import pytest

from support.compare import assert_close, run_onnxruntime
from support.exports import noise, parse

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates, build):
    how = f'<mode = "{mode}", coordinate_transformation_mode = "{coordinates}">'
    graph = parse(
        f"""(float[1, 3, H, W] x) => (float[1, 3, A, B] up, float[1, 3, C, D] down,
                                      float[1, 3, 5, 11] sized)
        <float[4] more = {{1, 1, 2, 1.5}}, float[4] fewer = {{1, 1, 0.5, 0.33333334}},
         int64[4] sizes = {{1, 3, 5, 11}}> {{
            up = Resize{how}(x, , more)
            down = Resize{how}(x, , fewer)
            sized = Resize{how}(x, , , sizes)
        }}"""
    )
    model = build(graph)
    for shape in [(1, 3, 2, 3), (1, 3, 9, 31)]:
        inputs = {"x": noise(*shape)}
        assert_close(model.run(inputs), run_onnxruntime(graph, inputs))


@pytest.mark.parametrize("seed", range(24))
def test_conv_transpose(seed, build):
    rng = np.random.default_rng(seed)
    axes, groups = 1 + seed % 2, int(rng.choice([1, 1, 2, 6]))
    strides, taps = rng.integers(1, 7, axes), rng.integers(1, 9, axes)
    dilations, extra = rng.choice([1, 1, 2], axes), rng.integers(0, strides)
    pads = rng.integers(0, np.tile((taps + 1) // 2, 2))
    shape = [2, 6, *rng.integers(1, 9, axes).tolist()]
    declared = "N, 6, " + ", ".join("HW"[:axes]) if seed % 4 < 2 else str(shape)[1:-1]
    outputs = int(rng.choice([1, 3, 17]))
    graph = parse(
        f"""(float[{declared}] x) => (y) {{
            y = ConvTranspose<group = {groups}, strides = {strides.tolist()},
                              dilations = {dilations.tolist()}, pads = {pads.tolist()},
                              output_padding = {extra.tolist()}>(x, w, b)
        }}""",
        w=(6, outputs, *taps),
        b=(outputs * groups,),
    )
    inputs = {"x": noise(*shape)}
    assert_close(build(graph).run(inputs), run_onnxruntime(graph, inputs))
