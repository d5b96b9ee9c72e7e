"""lit's settings. Run it on the build tree: `lit build/test`."""

import os
import shlex
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).parent
config.name = "rnnc"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(root)
config.suffixes = [".mlir", ".onnxtxt", ".rnn", ".test"]
config.excludes = ["fuzz", "python", "released", "Inputs"]
config.environment["PATH"] = os.pathsep.join([*config.rnnc_tools, os.environ["PATH"]])
config.environment["PYTHONPATH"] = str(root.parent)
config.substitutions += [
    ("%python", shlex.quote(sys.executable)),
    ("%examples", shlex.quote(str(root.parent / "examples" / "models"))),
    ("%import", "rnnc compile --seed 0 --emit rnn -o -"),
    ("%to-onnx", shlex.join([sys.executable, str(root / "Inputs" / "text_to_onnx.py")])),
    ("%emit-rnn", "rnnc compile --emit rnn -o -"),
    ("%inline-maps", "rnnc-opt --mlir-print-local-scope"),
]
