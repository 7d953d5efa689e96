"""Describing a Python interface, and finding where it has broken an earlier description.

The description of a name is a dictionary of text:

| Key | Value |
|---|---|
| `same as` | Another name of the same object, which holds the rest of its description |
| `call` | The signature of a function or a constructor, such as `def(a, b=1)` |
| `bases` | The base classes that are built in or have a recorded name |
| `.member` | `attribute`, `special`, a method's signature, or `= value` for a member of an enum |

A name in parentheses is an expression in the names of `samples`. It stands for a class that users
get from others and never import, so its name, its module and its constructor are free to change.
"""

import ast
import dataclasses
import enum
import functools
import inspect
import pkgutil
import textwrap
import typing
from contextlib import contextmanager, suppress
from inspect import Parameter

import numpy as np

import systolica as sy
from systolica import exploration, networks, workloads

_SPECIAL = {
    f"__{name}__"
    for name in ("enter", "exit", "getitem", "setitem", "iter", "len", "contains", "eq", "hash")
}
"""The methods that only Python's syntax calls, so that their parameters' names do not matter."""


@contextmanager
def samples(trace, scratch):
    """The objects from which expressions start. None of them needs a simulator."""
    with sy.Device(backend="model") as dev:
        with dev.stream.recording() as commands:
            dev.matmul(np.ones((4, 4), np.int8), np.ones((4, 4), np.int8))
        record = scratch / "sweep.jsonl"
        yield {
            "sy": sy,
            "networks": networks,
            "workloads": workloads,
            "declared": _declared,
            "dev": dev,
            "tensor": networks.Tensor("x", (1, 4), 0.5),
            "graph": sy.CommandGraph(commands, dev.config, dev.memory),
            "schedule": sy.Schedule(sy.Gemm(4, 4, 4)).split("m", 2),
            "analysis": sy.analyze(trace),
            "explored": exploration.explore(
                "4x4x4", {"rows": [4]}, measure="none", jobs=1, record=record
            ),
        }


def _declared(name, field="return"):
    """The class of a result or a field, perhaps optional, of which only a build makes one."""
    hint = typing.get_type_hints(pkgutil.resolve_name(name))[field]
    return next(iter(typing.get_args(hint)), hint)


def resolve(name, samples):
    """What a name stands for. A module that has an `__all__` must list it there."""
    if name.startswith("("):
        found = eval(name, dict(samples))
        kind = found if isinstance(found, type) else type(found)
        if not kind.__module__.startswith("systolica"):
            raise TypeError(f"{name} gives {kind}, which is no class of Systolica's")
        return kind
    path, _, attribute = name.rpartition(".")
    module = pkgutil.resolve_name(f"{path}:")
    if attribute not in getattr(module, "__all__", [attribute]):
        raise AttributeError(f"{path}.__all__ lacks {attribute}")
    return getattr(module, attribute)


def describe(objects):
    """The description of each object, by its name. The first of an object's names is its own."""
    names, described = {}, {}
    for name, value in objects.items():
        if isinstance(value, type) or inspect.isroutine(value):
            names.setdefault(value, name)
    imported = {name: value for value, name in names.items() if not name.startswith("(")}
    for name, value in objects.items():
        if not (isinstance(value, type) or inspect.isroutine(value)):
            described[name] = {}
        elif names[value] != name:
            described[name] = {"same as": names[value]}
        elif isinstance(value, type):
            described[name] = _describe_class(value, imported, constructor=name in imported)
        else:
            described[name] = {"call": _signature(value)}
    return described


def breaks(recorded, objects):
    """A line for each recorded fact that is no longer true of the objects with those names."""
    found = []
    for name, facts in recorded.items():
        if name not in objects:
            found.append(f"{name} is gone")
        elif other := facts.get("same as"):
            if objects[name] is not objects.get(other):
                found.append(f"{name} is no longer {other}")
        else:
            value = objects[name]
            now = {"call": _signature(value)} if callable(value) else {}
            if isinstance(value, type):
                now = _describe_class(value, objects, constructor="call" in facts)
            found += [
                f"{name} {key}: was {was}, and is {now.get(key, 'gone')}"
                for key, was in facts.items()
                if key not in now or not _fact_holds(key, was, now[key])
            ]
    return found


def _describe_class(kind, objects, *, constructor):
    facts = {}
    if constructor and not issubclass(kind, enum.Enum) and typing.Protocol not in kind.__bases__:
        facts["call"] = _signature(kind)
    bases = kind.__mro__[1:]
    named = [name for name, value in objects.items() if any(value is base for base in bases)]
    facts["bases"] = " ".join(named + [x.__name__ for x in bases if x.__module__ == "builtins"])
    members = {}
    for owner in reversed(kind.__mro__[:-1]):
        # A class turns a special method off by setting it to `None`.
        members |= {name: vars(owner)[name] and "special" for name in _SPECIAL & vars(owner).keys()}
        # The other members of a library's base class are that library's to change.
        if owner.__module__.startswith("systolica") or owner.__module__ == kind.__module__:
            members |= dict.fromkeys(_attributes(owner), "attribute")
            members |= {name: _member(owner, name) for name in vars(owner) if _is_public(name)}
    if issubclass(kind, enum.Enum):
        members = {name: fact for name, fact in members.items() if name not in _SPECIAL}
        members |= {name: f"= {member.value!r}" for name, member in kind.__members__.items()}
    return facts | {f".{name}": fact for name, fact in sorted(members.items()) if fact}


def _is_public(name):
    # Pydantic keeps the settings of a model in `model_config`.
    return name == "__call__" or not (name.startswith("_") or name == "model_config")


@functools.cache
def _attributes(kind):
    """The public fields that a class declares, and those that its methods assign to `self`."""
    declared = inspect.get_annotations(kind).items()
    names = {name for name, hint in declared if not isinstance(hint, dataclasses.InitVar)}
    for member in vars(kind).values():
        # A method that a dataclass generated has no source.
        with suppress(OSError, TypeError):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(member)))):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                        names.add(node.attr)
    return set(filter(_is_public, names))


def _member(kind, name):
    member = vars(kind)[name]
    if isinstance(member, staticmethod | classmethod):
        return f"static {_signature(getattr(kind, name))}"
    # A decorated method, such as a cached one, is not a function but wraps one.
    if inspect.isfunction(inspect.unwrap(member)):
        return _signature(member, skip=1)
    return "attribute"


def _signature(function, skip=0):
    """As Python writes it, without annotations and without the first `skip` parameters."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:
        # An exception that keeps the built-in constructor has no signature.
        return "def(*args)"
    fields = getattr(function, "__dataclass_fields__", {})
    for index, each in enumerate(parameters):
        default = each.default
        if each.name in fields and fields[each.name].default_factory is not dataclasses.MISSING:
            default = fields[each.name].default_factory()
        shown = default if default is Parameter.empty else _Source(_source(default))
        parameters[index] = each.replace(annotation=Parameter.empty, default=shown)
    prefix = "async def" if inspect.iscoroutinefunction(function) else "def"
    return f"{prefix}{inspect.Signature(parameters)}"


class _Source(str):
    __repr__ = str.__str__


def _source(default):
    """A default as an expression, which names no module and no class of ours."""
    if isinstance(default, enum.Enum):
        return default.name
    if dataclasses.is_dataclass(default) and not isinstance(default, type):
        values = {each.name: getattr(default, each.name) for each in dataclasses.fields(default)}
        return f"fields({', '.join(f'{name}={_source(value)}' for name, value in values.items())})"
    try:
        return ast.unparse(ast.parse(repr(default), mode="eval"))
    except SyntaxError:
        return "..."


def _fact_holds(key, was, now):
    if key == "bases":
        return set(was.split()) <= set(now.split())
    if "def(" not in was or "def(" not in now:
        return was == now
    (old_kind, old), (new_kind, new) = was.split("def", 1), now.split("def", 1)
    # A static method can be called on an instance too.
    return new_kind in (old_kind, f"static {old_kind}") and _binds_alike(_parse(old), _parse(new))


def _parse(signature):
    return ast.parse(f"def f{signature}: ...").body[0].args


def _binds_alike(old, new):
    """Whether each call that fits `old` gives the same values to the same parameters of `new`."""
    was, now = ([each.arg for each in x.posonlyargs + x.args] for x in (old, new))
    if len(now) < len(was) or (old.kwarg and not new.kwarg):
        return False
    # A new positional parameter would take the first of the arguments that went to `*args`.
    if old.vararg and (not new.vararg or len(now) > len(was)):
        return False
    unnamed = len(old.posonlyargs)
    keywords = {each.arg for each in new.args + new.kwonlyargs}
    if was[unnamed:] != now[unnamed : len(was)]:
        return False
    if any(each.arg not in keywords for each in old.args + old.kwonlyargs):
        return False
    # No call names a positional-only parameter, so it may have another name now.
    renamed = dict(zip(was, now, strict=False))
    before = {renamed.get(name, name): default for name, default in _defaults(old).items()}
    return all(
        _default_holds(before[name], default) if name in before else default is not None
        for name, default in _defaults(new).items()
    )


def _defaults(arguments):
    """Each named parameter's default, or `None` if it is required."""
    positional = arguments.posonlyargs + arguments.args
    required = [None] * (len(positional) - len(arguments.defaults))
    names = (each.arg for each in positional + arguments.kwonlyargs)
    return dict(zip(names, required + arguments.defaults + arguments.kw_defaults, strict=True))


def _default_holds(old, new):
    match old, new:
        case None, _:
            return True
        case _, None:
            return False
        case ast.Call(func=ast.Name(id="fields")), ast.Call(func=ast.Name(id="fields")):
            values = {each.arg: each.value for each in new.keywords}
            return all(_default_holds(each.value, values.get(each.arg)) for each in old.keywords)
    return ast.dump(old) == ast.dump(new)
