"""Real transformers on the default design's RTL, beside their targets.

It downloads two models, and simulates about 70 million cycles. The float reference is the tests'
own, which `--torch` checks against the `transformers` package.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from targets import Row, TimedLink, show

import systolica as sy
from systolica.workloads import Workload, estimate_workload, parse_workload, run_workload
from systolica_sim.backends import open_link

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "host"))
from hf_models import floats

DECODER, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
TEXT = (
    "Before there were clocks in every house, most people told the time by the sun, and each town "
    "kept its own. Noon came when the shadows were shortest, which meant that it came a few "
    "minutes later in a city to the west than in one to the east. Nobody minded, because nobody "
    "could travel fast enough to notice. That changed with the coming of the railways. A driver "
    "who left one station on time could reach the next one early or late, depending on whose watch "
    "he believed, and passengers often missed their trains. The companies solved the problem by "
    "sending a signal along the telegraph wires every morning, so that all their stations showed "
    "the same hour. Some towns refused to accept it, and for years their public clocks had two "
    "minute hands, one for local time and one for the trains. In the end convenience won. An "
    "international conference divided the world into zones, and today very few of us ever stop to "
    "wonder why the sun is not directly overhead when we sit down to lunch, or why the evenings "
    "are so much lighter at one edge of a country than at the other."
)
"""Calibration never sees it."""
PROMPT_TOKENS, NEW_TOKENS = 64, 3

WITH_TORCH = """
import json, sys, numpy, torch, transformers
name, ids, path = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
decoder = transformers.AutoConfig.from_pretrained(name).model_type == "llama"
kind = transformers.AutoModelForCausalLM if decoder else transformers.AutoModel
with torch.no_grad():
    numpy.save(path, kind.from_pretrained(name).float()(torch.tensor([ids]))[0][0].numpy())
"""


def real(name: str, ids: list[int]) -> Any:
    """What the float reference gives."""
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    return floats.forward(config, {key: x.astype(np.float32) for key, x in weights.items()}, ids)


def reference_rows(name: str, ids: list[int], ours: Any, python: str | None) -> Iterator[Row]:
    """How near that is to the `transformers` package."""
    if not python:
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "theirs.npy")
        subprocess.run([python, "-c", WITH_TORCH, name, json.dumps(ids), path], check=True)
        error = np.linalg.norm(np.load(path) - ours) / np.linalg.norm(ours)
    yield "  float reference against transformers", f"{error:.0e}", "at most 1e-04", error <= 1e-4


def loading_rows() -> Iterator[Row]:
    """It comes first, so that the peak of memory is its own."""
    for name in "config.json", "tokenizer.json", "model.safetensors":
        hf_hub_download(DECODER, name)
    with sy.Device() as dev:
        start = time.process_time()
        dev.load_model(f"hf:{DECODER}").prepare(PROMPT_TOKENS)
        seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    yield "SmolLM2, loading and compiling", f"{seconds:.0f} CPU s", "under 60", seconds < 60
    yield "  peak memory", f"{gigabytes:.1f} GB", "under 4", gigabytes < 4


def decoder_rows(python: str | None) -> Iterator[Row]:
    """Accuracy is measured on the `model` backend, whose tokens the RTL must then give."""
    with sy.Device(backend="model") as dev:
        model = dev.load_model(f"hf:{DECODER}")
        ids = model.tokenizer.encode(TEXT)[:200]
        logits, expected = model(ids), model.generate(ids[:PROMPT_TOKENS], NEW_TOKENS)
    assert len(ids) == 200
    exact = real(DECODER, ids)
    divergence = floats.divergence(exact, logits)
    same = np.mean(exact.argmax(1) == logits.argmax(1))
    yield "  KL divergence on 200 tokens", f"{divergence:.4f}", "at most 0.02", divergence <= 0.02
    yield "  same top token", f"{same:.1%}", "at least 92%", same >= 0.92
    yield from reference_rows(DECODER, ids, exact, python)
    yield from generation_rows(model.tokenizer.decode(ids[:PROMPT_TOKENS]), expected)


def generation_rows(prompt: str, expected: list[int]) -> Iterator[Row]:
    """What `systolica run` does, with its check of every logit against NumPy."""
    config, memory, marks = sy.Config(), sy.MemoryModel(), []
    link = TimedLink(open_link("verilator", config, memory))
    layer = replace(
        parse_workload(f"hf:{DECODER}", prompt=prompt, tokens=NEW_TOKENS).transformer,
        on_token=lambda _: marks.append((time.process_time(), link.seconds)),
    )
    report = run_workload(Workload.of(layer), config, link, memory)
    link.close()
    run = layer.figures(report.layers, report.outputs, config)
    assert run["prompt_tokens"] == PROMPT_TOKENS
    right = report.total.correct and run["token_ids"] == expected
    yield "  continuation on the RTL", repr(run["text"]), "the model backend's", right
    step, busy = max(run["token_cycles"]), run["prefill_utilization"]
    yield "  cycles a token, after 64", f"{step:,}", "at most 9,000,000", step <= 9_000_000
    prefill = f"{run['prefill_cycles']:,} cycles, {busy:.1%}"
    yield "  prefill of 64 tokens", prefill, "at least 45%", busy >= 0.45
    whole, simulated = np.subtract(marks[-1], marks[0]) / (NEW_TOKENS - 1)
    share = whole / simulated - 1
    added = f"{share:.1%} of {simulated:.0f} CPU s"
    yield "  Python beside a token's simulation", added, "under 15%", share < 0.15
    predicted = layer.figures(estimate_workload(Workload.of(layer), config).layers, {}, config)
    errors = (predicted[key] / run[key] - 1 for key in ("prefill_cycles", "cycles_per_token"))
    yield "  estimate of both", ", ".join(f"{error:+.1%}" for error in errors), "none", True
    for each in report.layers:
        yield f"    {each.name}", f"{each.cycles:,}", "none", True


def encoder_rows(python: str | None) -> Iterator[Row]:
    """The mean of the last hidden state, for 128 tokens and for one word."""
    with sy.Device() as dev:
        model = dev.load_model(f"hf:{ENCODER}")
        *words, end = model.tokenizer.encode(TEXT)
        for ids in [*words[:2], end], [*words[:127], end]:
            hidden = real(ENCODER, ids)
            embedding, exact, run = model(ids).mean(0), hidden.mean(0), dev.last_run
            cosine = embedding @ exact / np.linalg.norm(embedding) / np.linalg.norm(exact)
            label = f"MiniLM, cosine similarity of {len(ids)} tokens"
            yield label, f"{cosine:.4f}", "at least 0.99", cosine >= 0.99
    busy = f"{run.cycles:,} cycles, {run.utilization:.1%}"
    yield "  utilization", busy, "at least 70%", run.utilization >= 0.7
    yield from reference_rows(ENCODER, ids, hidden, python)


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", metavar="PYTHON", help="one that has torch and transformers")
    python = parser.parse_args().torch
    return show([*loading_rows(), *decoder_rows(python), *encoder_rows(python)])


if __name__ == "__main__":
    sys.exit(main())
