"""Writes PyTorch's export of a small stack: export.py CELL LAYERS DIRECTIONS FILE."""

import sys

from benchmarks.stacks import Stack, export

cell, layers, directions, path = sys.argv[1:]
export(Stack(cell, int(layers), 32, 1, 10, int(directions)), path)
