"""A model reads the same however an editor saved it."""

import numpy as np
import pytest

from language import cells
from language.diagnostics import first_diagnostic
from language.harness import assert_computes, compile_model, write_model

MODEL = """\
rnn 1
size I = 5, H = 7  # Widths.
axis t: T
input x[t]: [I]

cell layer(v: [I], state: [H]) {
  param W: [H, I], U: [H, H], b: [H]
  state' = tanh(W @ v +
                U @ state + b)
  return state'
}
hidden[t] = layer(x[t], hidden[t-1])
output y = hidden[t]
"""

FORMS = {
    "plain": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no final newline": lambda text: text.rstrip("\n"),
    "final comment": lambda text: text + "# The end.",
    "accents in comments": lambda text: text.replace("Widths", "Größen, entrée, 幅"),
    "accents in names": lambda text: text.replace("state", "état").replace("hidden", "caché"),
}


def assert_is_the_elman_layer(source, cell_name, directory):
    weights = cells.Weights()
    x = np.random.default_rng(0).standard_normal((9, 1, 5), np.float32)
    cell, state = cells.elman(weights, f"{cell_name}.", 5, 7)
    y, _ = cells.scan(cell, x[:, 0], state)
    library = compile_model(write_model(directory, source), weights.tensors, directory)
    assert_computes(library, {"x": x}, {"y": y[:, None]})


@pytest.mark.parametrize("form", FORMS)
def test_saved_form_computes_the_same(form, tmp_path):
    assert_is_the_elman_layer(FORMS[form](MODEL), "layer", tmp_path)


def test_accented_cell_finds_its_tensors(tmp_path):
    assert_is_the_elman_layer(MODEL.replace("layer", "célula"), "célula", tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_saved_form_keeps_an_error_in_place(form, tmp_path):
    source = FORMS[form](MODEL.replace("y = hidden", "y = ghost"))
    error = first_diagnostic(write_model(tmp_path, source))
    assert (error.line, error.column) == (13, 12)


def test_byte_order_mark_takes_no_column(tmp_path):
    error = first_diagnostic(write_model(tmp_path, "\ufeffsize I = $\n"))
    assert (error.line, error.column) == (1, 10)
