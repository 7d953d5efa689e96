"""All that the manual names exists. This holds for the examples that cannot be run, too."""

import ast
import inspect
import re
import runpy
import shlex
import tomllib
from importlib import import_module

import pytest
from typer.main import get_command

import systolica as sy
from systolica.cli.app import make_app
from systolica_fpga.boards import find_board

from .manual import EXAMPLES, PAGES, ROOT

COMMANDS = get_command(make_app()).commands
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
TARGETS = " ".join(re.findall(r"\.PHONY:(.*)", (ROOT / "Makefile").read_text())).split()
TARGETS += [f"bench-{script.stem}" for script in ROOT.glob("benchmarks/*.py")]
ILLUSTRATIONS = {"", "text", "c", "verilog", "dts"}


def written_in(language):
    return [example for example in EXAMPLES if example.language == language]


def check_command(words):
    match words:
        case ["systolica", "--help" | "--version"]:
            pass
        case ["systolica", command, *arguments]:
            given = COMMANDS[command].make_context(command, arguments).params
            source = given.get("config") or given.get("board") or "default"
            if source.endswith(".py"):
                find_board(ROOT / source)
            elif not source.endswith(".toml"):
                sy.load_config(source, given.get("settings") or ())
        case ["make", *targets]:
            assert {target for target in targets if "=" not in target} <= set(TARGETS)
        case ["pip", "install", "torch", *_]:
            pass
        case ["pip", "install", requirement]:
            assert (extras := re.fullmatch(r"\.(?:\[(.*)\])?", requirement))
            assert set(extras[1].split(",") if extras[1] else ()) <= EXTRAS.keys()
        case ["python", script, *_]:
            assert (ROOT / script).is_file()
        case ["python3", "-m", "venv", _] | [".", _] | ["dask", "scheduler" | "worker", *_]:
            pass
        case _:
            pytest.fail(f"no test knows how to check {shlex.join(words)}")


def test_no_example_is_in_a_language_that_the_tests_pass_over():
    known = {"sh", "python", "toml", "csv", *ILLUSTRATIONS}
    assert [str(example) for example in EXAMPLES if example.language not in known] == []
    unmarked = [each for each in written_in("") if each.text.startswith(("systolica ", "import "))]
    assert list(map(str, unmarked)) == []


@pytest.mark.parametrize("example", written_in("sh"), ids=str)
def test_a_command_parses(example):
    check_command(example.words)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_the_help_parse(command):
    for line in COMMANDS[command].epilog.split("\n\n"):
        check_command(shlex.split(line)[1:])


def check_python(example):
    nodes, names = list(ast.walk(ast.parse(example.text))), {"sy": sy}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("systolica"):
            module = __import__(node.module, fromlist=[alias.name for alias in node.names])
            names |= {each.asname or each.name: getattr(module, each.name) for each in node.names}
        elif isinstance(node, ast.Import):
            ours = [each for each in node.names if each.name.startswith("systolica")]
            names |= {each.asname: import_module(each.name) for each in ours}

    def resolve(node):
        if isinstance(node, ast.Attribute) and (owner := resolve(node.value)):
            return getattr(owner, node.attr)
        return names.get(node.id) if isinstance(node, ast.Name) else None

    for node in nodes:
        resolve(node)
        if isinstance(node, ast.Call) and (function := resolve(node.func)):
            if isinstance(function, type) and issubclass(function, sy.Error):
                continue  # Its constructor is built in, and has no signature.
            keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
            inspect.signature(function).bind_partial(*node.args, **keywords)


@pytest.mark.parametrize("example", written_in("python"), ids=str)
def test_python_calls_what_exists_with_arguments_that_it_takes(example):
    check_python(example)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    anchors, broken = {each.path: each.anchors for each in PAGES}, []
    for link in re.findall(r"\]\((?!https://)(.*?)\)", page.prose):
        file, _, anchor = link.partition("#")
        target = (page.path.parent / file).resolve() if file else page.path
        if not target.exists() or (anchor and anchor not in anchors.get(target, ())):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_within_sentences_exist(page):
    for span in re.findall(r"`([^`]+)`", page.prose):
        match span.split():
            case ["systolica", command, *arguments] if not command.startswith("-"):
                flags = {flag for each in COMMANDS[command].params for flag in each.opts}
                assert {word for word in arguments if word.startswith("-")} <= flags, span
            case ["make", *_] | ["python", _, *_] as words if "-m" not in words:
                check_command(words)


def test_source_files_are_where_the_pages_say():
    folders = "hw", "sim", "fpga", "host", "tests", "tools", "benchmarks", "examples"
    sources = "".join(f"{path}\n" for name in folders for path in (ROOT / name).rglob("*.py"))
    named = {name for page in PAGES for name in re.findall(r"`([\w/]+\.py)`", page.prose)}
    assert {name for name in named if f"/{name}\n" not in sources} == set()


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme.prose] == []


def test_the_index_lists_every_page():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.name})" not in index] == ["index.md"]


def test_the_api_reference_has_every_public_name_once():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^::: systolica\.(\w+)$", page, re.MULTILINE)) == sorted(sy.__all__)


@pytest.mark.parametrize("name", ["README.md", "fpga.md"])
def test_readers_are_told_that_no_physical_board_has_run(name):
    (page,) = (each for each in PAGES if each.name == name)
    assert re.search(
        r"(Nothing|No bitstream)[\w\s]*has\s+run\s+on\s+a\s+physical\s+board", page.prose
    )


def test_every_picture_is_shown():
    manual = "".join(page.prose for page in PAGES)
    pictures = [path.name for path in ROOT.glob("docs/images/*")]
    assert [name for name in pictures if f"images/{name})" not in manual] == []


def test_every_flag_is_in_the_manual():
    mentioned = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", "".join(page.text for page in PAGES)))
    options = [option for command in COMMANDS.values() for option in command.params]
    flags = [option.opts for option in options if option.opts[0].startswith("-")]
    assert [spellings for spellings in flags if mentioned.isdisjoint(spellings)] == []


def test_the_tables_of_operators_are_what_make_docs_writes():
    tool = runpy.run_path(str(ROOT / "tools/operator_tables.py"))
    assert (ROOT / "docs" / tool["PAGE"]).read_text(encoding="utf-8") == tool["page"]()
