"""The #include lines respect the layers that lib/CMakeLists.txt declares."""

import graphlib
import re
from pathlib import Path

import pytest

from support.cli import ROOT

# Their layouts are shared by the compiler and the code it generates, and need no linking.
FOR_EVERY_FOLDER = {Path("Runtime/Abi.h"), Path("Runtime/Program.h")}
CIRCLE_FREE = {"Kernel", "Target"}


def read_includes(root):
    """What each file includes. Paths are relative to lib/ or to include/rnnc/ alike."""
    trees = [root.resolve() / "lib", root.resolve() / "include/rnnc"]
    names = {
        file: file.relative_to(tree)
        for tree in trees
        for file in tree.glob("*/**/*")
        if file.suffix in (".h", ".cpp")
    }
    includes = {}
    for file, name in names.items():
        spelled = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M)
        found = ((base / s).resolve() for s in spelled for base in (file.parent, root / "include"))
        includes.setdefault(name, set()).update(names[path] for path in found if path in names)
    return includes


def read_layers(root):
    """The folders that each may use: those that it links, directly or not."""
    cmake = (root / "lib/CMakeLists.txt").read_text()
    linked = {
        name: re.findall(r"\bRnnc(\w+)", rest)
        for name, rest in re.findall(r"^rnnc_stage\((\w+)(.*?)\)", cmake, re.M | re.S)
    }
    linked["Graphs"] = ["Support"]
    layers = {}
    for name in graphlib.TopologicalSorter(linked).static_order():
        layers[name] = {name}.union(*(layers[used] for used in linked.get(name, [])))
    return layers


def forbidden_includes(root):
    layers = read_layers(root)
    return [
        f"{file} includes {header}"
        for file, headers in sorted(read_includes(root).items())
        for header in sorted(headers - FOR_EVERY_FOLDER)
        if header.parts[0] not in layers.get(file.parts[0], {file.parts[0]})
    ]


def find_circle(root):
    """The files of one circle, if there is any. A header and its .cpp count as one."""
    uses = {}
    for file, headers in read_includes(root).items():
        if file.parts[0] in CIRCLE_FREE:
            unit = file.with_suffix("")
            uses.setdefault(unit, set()).update({h.with_suffix("") for h in headers} - {unit})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return {str(unit) for unit in error.args[1]}
    return set()


def test_the_project_is_read():
    assert Path("Target/Description.h") in read_includes(ROOT)[Path("Kernel/Block.cpp")]
    assert {"Target", "Support"} <= read_layers(ROOT)["Kernel"]


def test_folders_include_only_what_they_link():
    assert forbidden_includes(ROOT) == []


def test_kernel_and_target_files_form_no_circle():
    assert find_circle(ROOT) == set()


@pytest.fixture
def project(tmp_path):
    """Writes a project in which Kernel may use Target, from each file's one include."""

    def write(includes):
        files = {name: f'#include "{header}"\n' for name, header in includes.items()}
        files["lib/CMakeLists.txt"] = "rnnc_stage(Target)\nrnnc_stage(Kernel\n  RnncTarget)\n"
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("lib/Target/A.cpp", "rnnc/Kernel/B.h"),
        ("lib/Target/A.cpp", "../../include/rnnc/Kernel/B.h"),
        ("include/rnnc/Target/A.h", "rnnc/Kernel/B.h"),
    ],
)
def test_an_include_from_a_higher_layer_is_found(project, file, header):
    root = project({file: header, "include/rnnc/Kernel/B.h": "rnnc/Target/A.h"})
    assert forbidden_includes(root) == [f"Target/{Path(file).name} includes Kernel/B.h"]


def test_a_circle_through_sources_is_found(project):
    includes = {"A.cpp": "B.h", "B.cpp": "A.h", "A.h": "vector", "B.h": "vector"}
    root = project({f"lib/Target/Cpu/{name}": header for name, header in includes.items()})
    assert find_circle(root) == {"Target/Cpu/A", "Target/Cpu/B"}
