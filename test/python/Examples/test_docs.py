"""The manual's commands run, its links hold, and its list of operators is the importer's."""

import re
import sys

import pytest

from support.audio import write_wav
from support.cli import ROOT, run_process, run_rnnc
from support.manual import blocks, run_shell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def test_operators_are_the_importers():
    assert f"\n\n{run_rnnc('--onnx-operators').stdout}\n" in (ROOT / "docs/onnx.md").read_text()


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("docs/schedules.md", "predicted speed-up"),
        ("docs/decoding.md", "median"),
        ("docs/graphs.md", "words [2 1] at steps [0 1]"),
    ],
)
def test_commands(page, shown, tmp_path):
    assert shown in run_shell("".join(blocks(page, "sh")), tmp_path)


def without_names(text):
    """Values and registers are renamed by any change nearby."""
    return re.sub(r"[ \t]+", " ", re.sub(r"%\w+", "%", text))


def test_architecture_shows_real_output(tmp_path):
    page = "docs/architecture.md"
    run_shell("".join(blocks(page, "sh")), tmp_path)
    for language, suffix in [("mlir", "mlir"), ("llvm", "ll"), ("asm", "s")]:
        files = [without_names(path.read_text()) for path in tmp_path.glob(f"*.{suffix}")]
        for excerpt in blocks(page, language):
            pieces = [piece.strip() for piece in re.split(r"\.\.\.|\n", without_names(excerpt))]
            assert any(all(piece in text for piece in pieces) for text in files), excerpt


def test_voice_detector_commands(published_model, recording, tmp_path):
    (tmp_path / "silero_vad.onnx").symlink_to(published_model("silero_vad/silero_vad.onnx"))
    write_wav(tmp_path / "speech.wav", recording)
    script = "".join(blocks("docs/streaming.md", "sh"))
    assert re.match(r"[\d.]+ [\d.]+\n", run_shell(script, tmp_path))


def test_readme_example(tmp_path):
    [example] = blocks("README.md", "python")
    printed = run_shell(f"python - <<'END'\n{example}END\n", tmp_path)
    assert example.endswith(f"# {printed}")


def test_training_example(tmp_path):
    run_process(sys.executable, "-c", *blocks("docs/training.md", "python"), cwd=tmp_path)
    assert "median" in run_rnnc("bench", tmp_path / "liblstm.so").stdout


def test_dialect_reference_is_current(tmp_path):
    run_process(ROOT / "scripts/document-dialects", tmp_path / "dialects.md")
    assert (tmp_path / "dialects.md").read_text() == (ROOT / "docs/dialects.md").read_text()
