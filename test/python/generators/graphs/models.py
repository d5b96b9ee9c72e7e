"""Edits ONNX models: merges them, and removes what no output needs."""

import onnx
from onnx import helper

IR_VERSION = 10
MICROSOFT = "com.microsoft"


def wrap(graph, opset):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def merge(models):
    """One model that computes them all. They share the opset and the sizes, and no value's name."""
    graph = onnx.GraphProto()
    for model in models:
        graph.MergeFrom(model.graph)
    return wrap(graph, models[0].opset_import[0].version)


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(graph):
    for node in graph.node:
        yield node
        for subgraph in subgraphs(node):
            yield from all_nodes(subgraph)


def needed_names(nodes, outputs):
    needed = set(outputs)
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(name for name in node.input if name)
            for subgraph in subgraphs(node):
                needed |= needed_names(subgraph.node, [value.name for value in subgraph.output])
    return needed


def keep(field, wanted):
    """Filters a repeated field in place."""
    for index in reversed(range(len(field))):
        if not wanted(field[index]):
            del field[index]


def prune(model):
    """In place."""
    needed = needed_names(model.graph.node, [value.name for value in model.graph.output])

    def prune_nodes(graph):
        keep(graph.node, lambda node: needed.intersection(node.output))
        for node in graph.node:
            for subgraph in subgraphs(node):
                prune_nodes(subgraph)

    prune_nodes(model.graph)
    keep(model.graph.input, lambda value: value.name in needed)
    keep(model.graph.initializer, lambda tensor: tensor.name in needed)
    return model


def dimensions(value):
    """Numbers, sizes' names, and None for the other extents."""
    return [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in value.type.tensor_type.shape.dim
    ]
