"""Describing the command line, and finding where it has broken an earlier description."""

import contextlib
import io
import json
import shlex

from typer.main import get_command

from systolica.cli import main
from systolica.cli.app import make_app


def describe_commands():
    """By command, what each parameter takes. A flag is named by its spellings, others by place."""
    program = get_command(make_app())
    commands = {f"systolica {name}": command for name, command in program.commands.items()}
    return {name: _parameters(each) for name, each in ({"systolica": program} | commands).items()}


def _parameters(command):
    found, places = {}, 0
    # Only a context knows the spellings of `--help`.
    context = command.context_class(command, **make_app().info.context_settings)
    for each in command.get_params(context):
        if each.param_type_name == "argument":
            places += 1
            name = f"<{places}>"
        else:
            name = " ".join(sorted(each.opts + each.secondary_opts))
        switch = getattr(each, "is_flag", False)
        values, default = (0, bool(each.default)) if switch else (each.nargs, each.default)
        arity = f"takes {'many' if values < 0 else values}{', repeats' if each.multiple else ''}"
        default = json.dumps(default, default=str).replace('"', "'")
        found[name] = f"{arity}; {'required' if each.required else f'default {default}'}"
    return found


def breaks(recorded, now):
    """A line for each way in which a command refuses or misreads what it used to take."""
    found, matched = [], set()
    for name, was in recorded.items():
        current = next((each for each in now if set(name.split()) <= set(each.split())), None)
        matched.add(current)
        if current is None:
            found.append(f"{name} is gone")
        elif not _takes_alike(was, now[current]):
            found.append(f"{name}: was {was!r}, and is {now[current]!r}")
    new = (name for name in now if name not in matched)
    return found + [f"{name} is new and required" for name in new if now[name].endswith("required")]


def _takes_alike(was, now):
    (old_arity, old_default), (arity, default) = was.split("; ", 1), now.split("; ", 1)
    return arity == old_arity and old_default in (default, "required")


def printed_json(command):
    """Run the arguments of `systolica`, and return the object that it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(shlex.split(command))
        except SystemExit as ended:
            assert ended.code == 0, f"systolica {command} failed"
    return json.loads(printed.getvalue())


def keys(value, path=""):
    """The path of every key in a JSON value, such as `.layers[].cycles`."""
    if isinstance(value, dict):
        inner = (keys(each, f"{path}.{key}") | {f"{path}.{key}"} for key, each in value.items())
        return set().union(*inner)
    if isinstance(value, list):
        return set().union(*(keys(each, f"{path}[]") for each in value))
    return set()
