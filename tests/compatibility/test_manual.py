"""The Python of a release's manual and its example programs still run, on the model."""

import runpy
from pathlib import Path

import systolica as sy

from ..docs.manual import Page
from ..docs.test_examples import OnTheModel, Reader
from ..docs.test_references import check_python
from .releases import each_file, each_release


@each_file("manual/*.md")
def test_a_page_can_be_followed(release, path, tmp_path, empty_cache, capsys, monkeypatch):
    monkeypatch.setattr(sy, "Device", OnTheModel)
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(release / "examples")
    Path("gemm.fst").symlink_to(release / "traces/cores.fst")
    reader = Reader(capsys, quick=True)
    for example in Page(path).examples:
        reader.follow(example)


@each_file("manual/*.md")
def test_a_page_calls_what_exists_even_where_it_cannot_be_run(release, path):
    for example in Page(path).examples:
        if example.language == "python":
            check_python(example)


@each_release
def test_the_hand_written_kernel_is_exact(release, capsys):
    runpy.run_path(str(release / "examples/kernel.py"))["main"]("model")
    assert capsys.readouterr().out.startswith("exact")


@each_release
def test_the_attention_block_is_near_float64(release):
    assert runpy.run_path(str(release / "examples/attention_block.py"))["main"]("model") < 0.05
