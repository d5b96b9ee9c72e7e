"""Writes each graph in ONNX's text form as FOLDER/NAME.onnx: text_to_onnx.py FILE FOLDER.

A line `# -----` separates graphs. One that has no header of its own gets HEADER.
"""

import re
import shutil
import sys
from pathlib import Path

import onnx.parser

HEADER = '<ir_version: 12, opset_import: ["" : 24]>\n'

source, folder = map(Path, sys.argv[1:])
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir(parents=True)
for part in source.read_text().split("# -----\n"):
    text = re.sub(r"(?m)^ *#.*", "", part).strip()
    model = onnx.parser.parse_model(text if text.startswith("<") else HEADER + text)
    with (folder / f"{model.graph.name}.onnx").open("xb") as file:
        file.write(model.SerializeToString())
