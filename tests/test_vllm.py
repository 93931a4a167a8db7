"""Sampling and scoring on a real vLLM engine, placed by Ray, against transformers."""

import os
from contextlib import closing

import pytest
from helpers import BASE, CHAT, TEXTS

from verascope.backends.hardware import this_machine
from verascope.collect.generating import generator_recipe
from verascope.collect.pool import InProcessPool
from verascope.collect.ray_pool import RayPool
from verascope.detection import zero_shot
from verascope.detection.models import Pair
from verascope.schemas.records import Job, Request
from verascope.schemas.scores import TokenScores
from verascope.schemas.settings import EngineSettings, ModelSettings

pytestmark = pytest.mark.vllm
ENGINE = EngineSettings(replicas=1, gpu_memory_share=0.4)
if not this_machine().gpus:
    os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "1")


def on_both(recipe_for, method, batch):
    found = []
    for pool in (RayPool(recipe_for("vllm"), ENGINE), InProcessPool(recipe_for("hf"))):
        with closing(pool):
            found += [results for _, results in pool.map(method, [batch])]
    return found


def test_sampling(snapshot_of):
    question = "True or false: fish live in water. Reply with one word."
    greedy = Request(question, "chat", 0, 12, reruns=2, logprobs=True, choices=("false", "true"))
    stopped = Request("One, two, three,", "completion", 0, 30, stop=(",",), logprobs=True)
    sampled = Request("Invent a name for a boat.", "chat", 1, 12, reruns=4)
    jobs = [Job(request, tuple(range(request.reruns))) for request in (greedy, stopped, sampled)]
    vllm, hf = on_both(
        lambda backend: generator_recipe(ModelSettings(name=CHAT), snapshot_of(CHAT, backend), ENGINE),
        "generate",
        [*jobs, Job(sampled, (2,))],
    )
    expected = {(a.request, a.rerun): a.response for a in hf}
    for answer in vllm[:3]:
        ours, theirs = answer.response, expected[answer.request, answer.rerun]
        assert (ours.text, ours.finish_reason) == (theirs.text, theirs.finish_reason)
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=0.01)
    assert vllm[0].response.choice_probs == pytest.approx(expected[greedy, 0].choice_probs, abs=0.01)
    texts = [answer.response.text for answer in vllm[3:]]
    assert len(set(texts)) > 2 and texts[2] == texts[4]


def test_scoring(snapshot_of):
    def recipe(backend):
        return Pair(snapshot_of(BASE, backend), snapshot_of(CHAT, backend), ENGINE).scoring.recipe

    vllm, hf = on_both(recipe, "score", [*TEXTS, " ".join(TEXTS * 5)])
    for detect in (zero_shot.binoculars, zero_shot.fast_detect_gpt, zero_shot.lrr):
        ours, theirs = ([detect(TokenScores.from_bytes(stored)) for stored in side] for side in (vllm, hf))
        print(detect.__name__, max(abs(a - b) for a, b in zip(ours, theirs, strict=True)))
        assert ours == pytest.approx(theirs, abs=1e-3)
