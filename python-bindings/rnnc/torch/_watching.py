"""Notes the Python values that a cell's code can read, and checks them again in each call.

The search starts at the cell. It follows the attributes that any code on its way names, the items
of containers, and each function's closure, defaults and globals. What it finds is noted by path,
so a new list of new tensors matches the old one.
"""

import argparse
import array
import ctypes
import dis
import functools
import io
import operator
import pickle
import random
import sys
import weakref
from collections import UserList, deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.sharedctypes import SynchronizedBase
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._native import Error

_ABSENT = object()
_PLAIN = (type(None), int, float, complex, str, bytes, range, slice, np.generic, torch.dtype)
_BUFFERS = (bytearray, memoryview, array.array, ctypes._SimpleCData, ctypes.Array, ctypes.Structure)
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "torch", "rnnc"}
_BASES = {nn.Module, Tensor, *torch.autograd.Function.__mro__}
_HOOKS = ["_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"]
_TABLES = ["_parameters", "_buffers", "_modules"]
_tables_and_hooks = operator.itemgetter(*_TABLES, *_HOOKS)
# PyTorch and Python look these up on their own.
_IMPLICIT = {"forward", "backward", "vjp", "setup_context", "training", "__wrapped__"}
_CONSTRUCTION = {"__init__", "__post_init__", "__repr__", "__getstate__", "__setstate__"}
_INTERNAL = vars(nn.Module()).keys() - {"training"}
_REFLECTION = {"getattr", "vars", "__dict__", "__getattribute__", "attrgetter", "asdict", "astuple"}
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
}


def _package(module_name: object) -> str:
    return str(module_name).partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], ...]:
    """The attributes that the code may name, its globals, and the modules that it imports."""
    steps = list(dis.get_instructions(code))
    own = (
        {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))},
        {step.argval for step in steps if step.opname.endswith("_GLOBAL")},
        {step.argval for step in steps if step.opname == "IMPORT_NAME"},
    )
    inner = [_names_in(one) for one in code.co_consts if isinstance(one, CodeType)]
    return tuple(frozenset().union(*kind) for kind in zip(own, *inner, strict=True))


def _is_library_class(kind: type) -> bool:
    """Not one that a library makes from the user's, as a parametrization does."""
    is_named = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    return _package(kind.__module__) in _LIBRARIES and (is_named or kind.__module__ == "builtins")


@functools.lru_cache(maxsize=256)
def _names_in_library_class(kind: type) -> frozenset[str]:
    """The settings that PyTorch's layers and hooks read. Their code is taken never to change."""
    bases = [b for b in kind.__mro__ if _package(b.__module__) == "torch" and b not in _BASES]
    members = [getattr(member, "fget", member) for b in bases for member in vars(b).values()]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    return frozenset().union(*(_names_in(code)[0] for code in codes))


# Ways from a value to a part of it.


def _attribute(owner: object, name: str) -> object:
    return owner.__dict__.get(name, _ABSENT)


def _slot(owner: object, name: str) -> object:
    return getattr(owner, name, _ABSENT)


def _global(function: FunctionType, name: str) -> object:
    return function.__globals__.get(name, _ABSENT)


def _captured(function: Any, index: int) -> object:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:
        return _ABSENT


def _fixed(_: object, value: object) -> object:
    return value


def _referent(reference: Any, _: object) -> object:
    return reference()


def _proxied(proxy: Any, _: object) -> object:
    try:
        return proxy.__mro__[0] if isinstance(proxy, type) else proxy.__getattribute__.__self__
    except ReferenceError:
        return _ABSENT


def _current(variable: ContextVar[object], _: object) -> object:
    try:
        return variable.get()
    except LookupError:
        return _ABSENT


def _element(values: Any, index: int) -> object:
    return values.flat[index]


# What must stay the same about a value. Its parts are checked apart from it.


def _value(value: object) -> object:
    return type(value), value


def _size(value: Any) -> object:
    return type(value), len(value)


def _keys(value: Any) -> object:
    return type(value), *value


def _items(value: Any) -> object:
    return type(value), *value.items()


def _fields(value: object) -> object:
    # Code may compare objects, such as an enumeration's members, by identity.
    return id(value), *value.__dict__


def _layer(module: nn.Module) -> object:
    fields = module.__dict__
    return (type(module), *map(len, _tables_and_hooks(fields))), *fields


def _members(kind: type) -> object:
    return id(kind), len(kind.__dict__)


def _code(function: FunctionType) -> object:
    return id(function.__code__)


def _contents(values: Any) -> object:
    return values.shape, values.dtype, values.tobytes()


def _memory(value: Any) -> object:
    with memoryview(value) as view:
        return type(value), view.format, view.shape, view.tobytes()


def _form(tensor: Tensor) -> tuple[object, ...]:
    strides = tensor.stride() if tensor.layout is torch.strided else tensor.layout
    return tensor.requires_grad, tensor.shape, strides, tensor.dtype, tensor.device, *vars(tensor)


class _Check(NamedTuple):
    owner: int  # an earlier check, whose value holds this one's
    fetch: Callable[[Any, Any], Any]
    key: object
    describe: Callable[[Any], object] | None  # None: it is the value of check `expected` again
    expected: Any


class Watch:
    def __init__(self, cell: nn.Module) -> None:
        self._checks: list[_Check] = []
        self._paths: list[str] = []
        self._tensors: list[int] = []
        self._modules: list[int] = []
        self._generators: list[Callable[[], object]] = []
        self._kept: list[object] = []  # so that no other object takes the id of one
        _Search(self, cell)

    def tensors(self, cell: nn.Module) -> list[Tensor] | None:
        """The tensors in the noted places, or None if more than their values has changed."""
        values: list[Any] = [cell]
        try:
            for owner, fetch, key, describe, expected in self._checks:
                value = fetch(values[owner], key)
                if (describe(value) != expected) if describe else (value is not values[expected]):
                    return None
                values.append(value)
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):
            return None  # The value is now of another kind.
        return [values[i] for i in self._tensors]

    def _values(self, cell: nn.Module) -> list[Any]:
        values: list[Any] = [cell]
        for check in self._checks:
            values.append(check.fetch(values[check.owner], check.key))
        return values

    def check_backward_hooks(self, cell: nn.Module) -> None:
        values, shared = self._values(cell), torch.nn.modules.module
        hooked = [
            self._paths[i - 1]
            for i in self._modules
            if values[i]._backward_hooks or values[i]._backward_pre_hooks
        ]
        if hooked or shared._global_backward_hooks or shared._global_backward_pre_hooks:
            where = f"'{hooked[0]}'" if hooked else "every module"
            raise Error(f"{where} has a backward hook, which is not supported in a cell")

    @contextmanager
    def unchanged(self, cell: nn.Module) -> Iterator[list[tuple[str, Tensor, Tensor]]]:
        """Refuses a change made inside the block, and undoes it where it is a module's.

        Tensors that were replaced are left to the caller, as (path, old, new).
        """
        before, replaced = self._values(cell), list[tuple[str, Tensor, Tensor]]()
        owners = [vars(before[i]) for i in self._modules]
        tables = [*owners, *(owner[name] for owner in owners for name in _TABLES)]
        copies = [(table, dict(table)) for table in tables]
        states = [pickle.dumps(generator()) for generator in self._generators]
        try:
            yield replaced
            if states != [pickle.dumps(generator()) for generator in self._generators]:
                raise Error("the cell draws random numbers in Python, which is not supported")
            self._compare(before, replaced)
        finally:
            for table, copy in copies:
                if table.keys() != copy.keys() or any(table[k] is not copy[k] for k in copy):
                    table.clear()
                    table.update(copy)

    def _compare(self, before: list[Any], replaced: list[tuple[str, Tensor, Tensor]]) -> None:
        now = before[:1]
        for check, path, old in zip(self._checks, self._paths, before[1:], strict=True):
            now.append(new := check.fetch(now[check.owner], check.key))
            if isinstance(old, Tensor) and isinstance(new, Tensor):
                replaced += [] if new is old else [(path, old, new)]
                if new is old and check.describe and (added := vars(new).keys() - check.expected):
                    raise changes(f"{path}.{min(added)}")
            elif type(new) is not type(old) or (
                check.describe is None and new is not now[check.expected]
            ):
                raise changes(path)
            elif check.describe is not None and check.describe(new) != check.expected:
                has_fields = check.describe in (_fields, _layer)
                added = {*vars(new)} ^ {*check.expected[1:]} if has_fields else ()
                raise changes(f"{path}.{min(added)}" if added else path)


def changes(path: str) -> Error:
    return Error(
        f"the cell changes '{path}' as it runs, and compiled steps run no Python; keep what"
        " changes in the state"
    )


class _Search:
    """Fills a Watch. A value's number is one more than its check's, since the cell is value 0."""

    def __init__(self, watch: Watch, cell: nn.Module) -> None:
        self._watch, self._names, self._reflects = watch, set(_IMPLICIT), False
        self._values: list[Any] = [cell]
        self._iterators: list[str] = []  # whose state cannot be seen
        self._numbers: dict[int, int] = {}  # by id
        self._queue: deque[tuple[int, Callable[[Any, Any], Any], object, str]] = deque()
        # The owners of attributes, each with the names that no code has used yet.
        self._unused: list[tuple[int, Callable[[Any, Any], Any], list[str]]] = []
        self._queue.append((0, lambda owner, _: owner, None, "cell"))
        self._queue.extend(
            (0, _fixed, getattr(torch.nn.modules.module, f"_global{name}"), "global hooks")
            for name in _HOOKS
        )
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            self._follow_names()
        if self._iterators and "next" in self._names:
            raise changes(self._iterators[0])
        if "random" in self._names:
            watch._generators += [random.getstate, np.random.get_state]

    def _follow(self, number: int, fetch: Callable[[Any, Any], Any], key: object, way: str) -> None:
        self._queue.append((number, fetch, key, self._watch._paths[number - 1] + way))

    def _follow_names(self) -> None:
        for number, fetch, names in self._unused:
            takes_all = self._reflects and _is_own(self._values[number])
            for name in [name for name in names if takes_all or name in self._names]:
                names.remove(name)
                self._follow(number, fetch, name, f".{name}")

    def _visit(self, owner: int, fetch: Callable[[Any, Any], Any], key: object, path: str) -> None:
        watch, value, number = self._watch, fetch(self._values[owner], key), len(self._values)
        self._values.append(value)
        watch._paths.append(path)
        if id(value) in self._numbers:
            watch._checks.append(_Check(owner, fetch, key, None, self._numbers[id(value)]))
            return
        describe = self._explore(value, number)
        if not (describe is _value or isinstance(value, tuple)):
            self._numbers[id(value)] = number
        if describe in (id, _members, _fields):
            watch._kept.append(value)
        elif describe is _code:
            watch._kept.append(value.__code__)
        watch._checks.append(_Check(owner, fetch, key, describe, describe(value)))

    def _explore(self, value: Any, number: int) -> Callable[[Any], object]:
        """Queues the value's parts, and chooses what to check of the value itself."""
        # First, since a proxy passes for its referent in isinstance.
        if type(value) in weakref.ProxyTypes:
            self._follow(number, _proxied, None, "")
            return type
        if isinstance(value, Tensor):
            if nn.parameter.is_lazy(value):
                path = self._watch._paths[-1]
                raise Error(f"'{path}' is lazy; call the cell once, so that it takes its shape")
            self._watch._tensors.append(number)
            self._unused.append((number, _attribute, list(vars(value))))
            return _form
        if isinstance(value, _PLAIN):
            self._names.update([value] if isinstance(value, str) else [])
            return _value
        if isinstance(value, np.ndarray):
            for index in range(value.size if value.dtype == object else 0):
                self._follow(number, _element, index, f".flat[{index}]")
            return operator.attrgetter("shape", "dtype") if value.dtype == object else _contents
        if isinstance(value, _BUFFERS):
            return _memory
        if isinstance(value, SynchronizedBase):
            self._follow(number, _attribute, "_obj", "")
            return type
        if isinstance(value, ContextVar):
            self._follow(number, _current, None, ".get()")
            return type
        if isinstance(value, FunctionType):
            self._explore_function(value, number)
            return _code
        if isinstance(value, random.Random):
            has_state = type(value) is not random.SystemRandom
            self._watch._generators.append(value.getstate if has_state else value.random)
            return id
        if isinstance(value, np.random.Generator | np.random.RandomState):
            self._watch._generators.append(value.__reduce__)
            return id
        if type(value) in _PARTS:
            for name in _PARTS[type(value)]:
                self._follow(number, _slot, name, "")
            return operator.attrgetter("__name__") if type(value) is BuiltinMethodType else type
        if isinstance(value, ModuleType | type):
            self._explore_namespace(value, number)
            return _members if isinstance(value, type) else id
        if isinstance(value, weakref.ref):
            self._follow(number, _referent, None, "()")
            return type
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._iterators.append(self._watch._paths[-1])
        describe = self._explore_object(value, number)
        return self._explore_items(value, number) or describe

    def _explore_items(self, value: Any, number: int) -> Callable[[Any], object] | None:
        if isinstance(value, Mapping):
            items, whole, outline = list(value.items()), _items, _keys
        elif isinstance(value, list | tuple | deque | UserList):
            items, whole, outline = list(enumerate(value)), _keys, _size
        elif isinstance(value, KeysView | ValuesView | ItemsView):
            return _keys if pytree.tree_all(lambda x: isinstance(x, _PLAIN), [*value]) else None
        else:
            return _keys if isinstance(value, set | frozenset) else None
        if all(isinstance(item, _PLAIN) for _, item in items):
            self._names.update(item for _, item in items if isinstance(item, str))
            return whole
        # A module's tables do not show in the paths that people write.
        paths = self._watch._paths
        is_table = paths[-1].rpartition(".")[2] in _TABLES
        # A subclass's own lookup may make a new object each time.
        fetch = dict.__getitem__ if isinstance(value, dict) else operator.getitem
        for key, _ in items:
            path = f"{paths[-1].rpartition('.')[0]}.{key}" if is_table else f"{paths[-1]}[{key!r}]"
            self._queue.append((number, fetch, key, path))
        return outline

    def _explore_function(self, function: FunctionType, number: int) -> None:
        package = _package(function.__globals__.get("__name__"))
        names, used, imported = _names_in(function.__code__)
        if package == "torch" or package not in _LIBRARIES:
            self._names |= names
        if package not in _LIBRARIES:
            self._reflects |= not _REFLECTION.isdisjoint(names)
            self._queue.extend((number, _global, name, name) for name in sorted(used))
            loaded = sorted(imported & sys.modules.keys())
            self._queue.extend((number, _fixed, sys.modules[name], name) for name in loaded)
            for name in ("__defaults__", "__kwdefaults__"):
                self._follow(number, _slot, name, f".{name}")
            self._unused.append((number, _attribute, list(vars(function))))
        # A library's decorator holds the user's function in its closure.
        for index, name in enumerate(function.__code__.co_freevars):
            self._queue.append((number, _captured, index, name))

    def _explore_namespace(self, value: ModuleType | type, number: int) -> None:
        if isinstance(value, ModuleType):
            if _package(value.__name__) not in _LIBRARIES:
                self._unused.append((number, _attribute, list(vars(value))))
            return
        if _is_library_class(value):
            self._names |= _names_in_library_class(value)
            return
        for name, member in vars(value).items():
            is_special = name.startswith("__") and isinstance(member, FunctionType)
            if is_special and name not in _CONSTRUCTION:
                self._follow(number, _attribute, name, f".{name}")
        self._unused.append((number, _attribute, [n for n in vars(value) if n[:2] != "__"]))
        self._queue.extend((number, _fixed, base, base.__name__) for base in value.__bases__)

    def _explore_object(self, value: object, number: int) -> Callable[[Any], object]:
        kind: type = type(value)
        if _is_library_class(kind):
            self._names |= _names_in_library_class(kind)
        else:
            self._queue.append((number, _fixed, kind, kind.__name__))
        slots = [
            name
            for base in kind.__mro__
            if "__slots__" in vars(base)
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType)
        ]
        self._unused.append((number, _slot, slots))
        if not isinstance(getattr(value, "__dict__", None), dict):
            return id
        if not isinstance(value, nn.Module):
            self._unused.append((number, _attribute, list(vars(value))))
            return _fields if _is_own(value) else id
        self._watch._modules.append(number)
        for name in [*_TABLES, *_HOOKS]:
            if vars(value)[name]:
                self._follow(number, _attribute, name, f".{name}")
        self._unused.append((number, _attribute, [n for n in vars(value) if n not in _INTERNAL]))
        return _layer


def _is_own(value: object) -> bool:
    """Whether it is an object that its attributes describe in full."""
    package = _package(type(value).__module__)
    if isinstance(value, nn.Module):
        return package != "rnnc"
    return package not in _LIBRARIES or isinstance(value, SimpleNamespace | argparse.Namespace)
