"""Every name of a release is still there, and takes the calls that it took."""

import textwrap

import pytest

from .interface import breaks, describe, resolve, samples
from .releases import each_release, read_json


@each_release
def test_the_interface_has_only_grown(release, tmp_path, empty_cache):
    recorded, objects, failures = read_json(release / "interface.json"), {}, []
    with samples(release / "traces/cores.fst", tmp_path) as names:
        for name in recorded:
            try:
                objects[name] = resolve(name, names)
            except (ImportError, AttributeError, LookupError, TypeError) as error:
                failures.append(f"{name} cannot be found: {error!r}")
    failures += breaks(recorded, objects)
    assert not failures, "\n".join(failures)


@pytest.fixture
def changes(tmp_path):
    """Returns what breaks between two versions of a module's source."""
    preamble = "import enum, functools\nfrom dataclasses import dataclass, field\n"

    def load(version, source):
        # The file lets `inspect` find the source, as it does for a real module.
        path, names = tmp_path / f"{version}.py", {"__name__": __name__}
        path.write_text(preamble + textwrap.dedent(source))
        exec(compile(path.read_text(), path, "exec"), names)
        return {name: names[name] for name in "fAB" if name in names}

    return lambda old, new: breaks(describe(load("old", old)), load("new", new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a, b=1", "a: int, b: int = 1"),
        ("a", "a, b=1, *, c=2"),
        ("a, *, b", "a=0, *, b=1"),
        ("a, *, b, c=1", "a, c=1, *, b"),
        ("a, /, b", "renamed, b"),
        ("*a, **b", "*others, c=1, **keywords"),
        ("a", "a, *others, b=object(), **keywords"),
    ],
)
def test_a_signature_may_grow(old, new, changes):
    assert changes(f"def f({old}): ...", f"def f({new}): ...") == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a, b", "a"),
        ("a, b", "b, a"),
        ("a", "renamed"),
        ("a", "a, b"),
        ("a", "a, *, b"),
        ("a", "*, a"),
        ("a", "a, /"),
        ("a=1", "a"),
        ("a=1", "a=2"),
        ("a=None", "a"),
        ("a=1, /", "renamed=2"),
        ("a, c=1", "a, b=1, c=1"),
        ("*, a=1", "**keywords"),
        ("*, a=1", "a=1, /"),
        ("*others", ""),
        ("*others", "a=1, *others"),
        ("**keywords", ""),
    ],
)
def test_any_other_change_to_a_signature_is_found(old, new, changes):
    assert changes(f"def f({old}): ...", f"def f({new}): ...") == [
        f"f call: was def({old}), and is def({new})"
    ]


FIELD = "@dataclass\nclass A:\n x: int = 0"
METHOD = "class A:\n def x(self, a=1): ..."
STATIC = "class A:\n @staticmethod\n def x(a=1): ..."
PROPERTY = "class A:\n @property\n def x(self): ..."
ASSIGNED = "class A:\n def __init__(self): self.x, self._y = 0, 0"
ENUM = "class A(enum.IntEnum):\n X = 1"
NESTED = "@dataclass(frozen=True)\nclass C:\n x: int = 0\n{}\ndef f(c=C()): ..."


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FIELD, f"{FIELD}\n y: list = field(default_factory=list)"),
        (FIELD, f"{PROPERTY}\n def __init__(self, x=0): ...\n def __eq__(self, other): ..."),
        (PROPERTY, FIELD.replace("dataclass", "dataclass(eq=False)")),
        (ASSIGNED, PROPERTY),
        (PROPERTY, ASSIGNED),
        (METHOD, STATIC),
        (METHOD, "class C:\n @functools.cache\n def x(self, a=1): ...\nclass A(C): ..."),
        (ENUM, f"{ENUM}\n Y = 2"),
        ("class A(Exception): ...", "class A(ValueError): ..."),
        (NESTED.format(""), NESTED.format(" y: int = 0")),
    ],
)
def test_a_class_may_grow(old, new, changes):
    assert changes(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (FIELD, "", "A is gone"),
        (FIELD, FIELD.replace("0", "1"), "A call"),
        (ASSIGNED, "class A: ...", "A .x"),
        (PROPERTY, METHOD, "A .x"),
        (METHOD, PROPERTY, "A .x"),
        (METHOD, METHOD.replace("def", "async def"), "A .x"),
        (STATIC, METHOD, "A .x"),
        (ENUM, ENUM.replace("1", "2"), "A .X"),
        (ENUM, ENUM.replace("IntEnum", "Enum"), "A bases"),
        ("class A:\n def __len__(self): ...", "class A: ...", "A .__len__"),
        ("class A(ValueError): ...", "class A(Exception): ...", "A bases"),
        ("class A: ...\nclass B(A): ...", "class A: ...\nclass B: ...", "B bases"),
        ("class A: ...\nB = A", "class A: ...\nclass B(A): ...", "B is no longer A"),
        (NESTED.format(""), NESTED.format("").replace("0", "1"), "f call"),
    ],
)
def test_any_other_change_to_a_class_is_found(old, new, found, changes):
    assert [line.partition(":")[0] for line in changes(old, new)] == [found]


def test_a_name_must_stay_in_its_modules_list(monkeypatch):
    monkeypatch.setattr("systolica.errors.__all__", [])
    with pytest.raises(AttributeError, match="lacks FaultError"):
        resolve("systolica.errors.FaultError", {})
