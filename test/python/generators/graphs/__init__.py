"""Seeded random ONNX graphs, checked against ONNX Runtime.

`sampling` grows a graph from steps, each a function of a `Builder` and an operand that adds a few
nodes. `trial` compiles many graphs as one model and compares the results, and `blame` finds the
graph at fault. `python -m generators.graphs --help` describes the command line.
"""
