"""Sampling with transformers: a shared prefix computed once, and one prefill for all reruns of a prompt."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from verascope.backends.batching import by_token_budget, halving
from verascope.backends.kv_cache import growing_cache, has_plain_attention
from verascope.backends.responses import (
    TOP_LOGPROBS,
    Step,
    bare,
    local_response,
    opens_reasoning,
    render_prompt,
    token_pieces,
    too_long,
    with_room_to_reason,
)
from verascope.backends.sampling import draw_tokens
from verascope.backends.torch_models import load_model, load_tokenizer
from verascope.schemas.records import Answer, Job, Snapshot
from verascope.schemas.replies import visible
from verascope.schemas.settings import EngineSettings

_CPU_CACHE_BYTES = 900_000_000
_PREFILL_TOKENS = {"cpu": 384, "cuda": 8192}
_SHORTEST_SHARED_PREFIX = 8


@dataclass
class _Sample:
    job: Job
    reruns: tuple[int, ...]
    """Several at temperature 0, where one decoding serves them all."""
    max_tokens: int
    opening: str
    """What the chat template has already written of the reply."""
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    alternatives: list[list[tuple[str, float]]] = field(default_factory=list)
    finish_reason: str | None = None

    def __post_init__(self) -> None:
        self.stream = np.random.default_rng(self.job.request.sample_seed(self.reruns[0]))


@dataclass
class _Prompt:
    text: str
    tokens: list[int]
    samples: list[_Sample] = field(default_factory=list)

    @property
    def longest(self) -> int:
        return len(self.tokens) + max(sample.max_tokens for sample in self.samples)


def _common_opening(sequences: Sequence[list[int]]) -> list[int]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return [column[0] for column in columns]


class HfGenerator:
    def __init__(self, snapshot: Snapshot, engine: EngineSettings, max_reasoning_tokens: int) -> None:
        self.tokenizer = load_tokenizer(snapshot, engine.trust_remote_code)
        self.model = load_model(snapshot, engine.trust_remote_code)
        self._ceiling = max_reasoning_tokens
        self._config = self.model.config.get_text_config()
        self._context = getattr(self._config, "max_position_embeddings", None) or 1 << 30
        self._accepts = set(inspect.signature(self.model.forward).parameters)
        self._plain = has_plain_attention(self._config) and "position_ids" in self._accepts
        ends = self.model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id}
        self._token_text = cache(lambda token: self.tokenizer.decode([token]))
        self._prefix: tuple[list[int], Any] = ([], None)
        self._batch_tokens = self._cache_capacity() if self._plain else 1

    @torch.inference_mode()
    def _cache_capacity(self) -> int:
        _, filled = self._forward(torch.tensor([[0]]), None, growing_cache(self._config))
        token_bytes = sum(layer.keys.nbytes + layer.values.nbytes for layer in filled.layers)
        on_gpu = self.model.device.type == "cuda"
        return (torch.cuda.mem_get_info()[0] // 3 if on_gpu else _CPU_CACHE_BYTES) // token_bytes

    def generate(self, jobs: Sequence[Job]) -> list[Answer]:
        return with_room_to_reason(self._generate, jobs, self._ceiling)

    def _generate(self, jobs: Sequence[Job]) -> list[Answer]:
        answers = []
        by_prompt = defaultdict(list)
        for job in jobs:
            by_prompt[job.request.prompt, job.request.form].append(job)
        prompts = []
        for same in by_prompt.values():
            prompt = _Prompt(*render_prompt(self.tokenizer, same[0].request))
            room = self._context - len(prompt.tokens)
            for job in same:
                if room < job.request.max_tokens:
                    answers += too_long(job, len(prompt.tokens), self._context)
                    continue
                opening = "<think>" * opens_reasoning(job.request, prompt.text)
                prompt.samples += [_Sample(job, reruns, min(room, job.max_tokens), opening) for reruns in job.decodings]
            if prompt.samples:
                prompts.append(prompt)
        for batch in by_token_budget(prompts, lambda p: p.longest, self._batch_tokens, lambda p: len(p.samples)):
            answers += halving(self._run_batch, batch)
        return answers

    def _forward(self, tokens: torch.Tensor, mask: torch.Tensor | None, past: Any) -> tuple[torch.Tensor, Any]:
        name = "cache" if "cache" in self._accepts else "past_key_values"
        inputs = {"input_ids": tokens.to(self.model.device), name: past, "use_cache": True}
        if mask is not None and self._plain:
            positions = (mask.cumsum(1) - 1).clamp_(min=0)[:, -tokens.shape[1] :]
            inputs |= {"attention_mask": mask, "position_ids": positions}
        if "logits_to_keep" in self._accepts:
            inputs["logits_to_keep"] = 1
        output = self.model(**inputs)
        return output.logits[:, -1].float(), past if self._plain else output.past_key_values

    def _share_prefix(self, prompts: Sequence[_Prompt]) -> int:
        """Bring `self._prefix` up to the prompts' common opening, and return how many of its tokens they share."""
        shared = _common_opening([prompt.tokens[:-1] for prompt in prompts]) if self._plain else []
        known, held = self._prefix
        length = len(_common_opening([shared, known]))
        if len(prompts) > 1 and len(shared) - length >= _SHORTEST_SHARED_PREFIX:
            _, held = self._forward(torch.tensor([shared[length:]]), None, growing_cache(self._config, held, length))
            self._prefix, length = (shared, held), len(shared)
        return length

    def _prefill(self, prompts: Sequence[_Prompt], shared: int) -> tuple[torch.Tensor, torch.Tensor, Any]:
        width = max(len(prompt.tokens) for prompt in prompts)
        # The padding sits between the shared prefix and the rest, so every prompt ends in the last column.
        tokens = torch.tensor([[0] * (width - len(p.tokens)) + p.tokens[shared:] for p in prompts])
        mask = torch.tensor(
            [[1] * shared + [0] * (width - len(p.tokens)) + [1] * (len(p.tokens) - shared) for p in prompts],
            device=self.model.device,
        )
        past = growing_cache(self._config, self._prefix[1], shared) if self._plain else None
        logits, past = self._forward(tokens, mask, past)
        return logits, mask, past

    @torch.inference_mode()
    def _run_batch(self, prompts: Sequence[_Prompt]) -> list[Answer]:
        # Prefill wants small groups of one length, to waste nothing on padding; decoding wants one wide batch.
        shared, budget = self._share_prefix(prompts), _PREFILL_TOKENS[self.model.device.type]
        groups = list(by_token_budget(prompts, lambda prompt: len(prompt.tokens) - shared, budget))
        prompts = [prompt for group in groups for prompt in group]
        all_logits, masks, (past, *others) = zip(*(self._prefill(group, shared) for group in groups), strict=True)
        for at, layer in enumerate(past.layers if others else []):
            layer.stack([other.layers[at] for other in others])
        width = masks[-1].shape[1]
        mask = torch.cat([torch.nn.functional.pad(mask, (width - mask.shape[1], 0)) for mask in masks])
        logits = torch.cat(all_logits)
        # Fresh copies, so that a batch which runs out of memory can start again.
        samples = [
            (row, _Sample(s.job, s.reruns, s.max_tokens, s.opening)) for row, p in enumerate(prompts) for s in p.samples
        ]
        self._decode([sample for _, sample in samples], [row for row, _ in samples], logits, mask, past)
        return [answer for row, sample in samples for answer in self._answers(prompts[row], sample)]

    def _decode(
        self, samples: list[_Sample], rows: list[int], logits: torch.Tensor, mask: torch.Tensor, past: Any
    ) -> None:
        """Run until every sample ends. `rows` gives each one's row in the cache."""
        while True:
            self._extend(samples, logits[rows])
            going = [(sample, row) for sample, row in zip(samples, rows, strict=True) if not sample.finish_reason]
            if not going:
                return
            samples, rows = [sample for sample, _ in going], [row for _, row in going]
            # Dropping finished rows copies the cache, so a few are carried along idle.
            if len(set(rows)) < len(rows) or len(rows) <= 0.85 * len(mask):
                kept = torch.tensor(rows, device=mask.device)
                past.reorder_cache(kept)
                mask, rows = mask[kept], list(range(len(rows)))
            tokens = torch.zeros((len(mask), 1), dtype=torch.long)
            tokens[rows, 0] = torch.tensor([sample.tokens[-1] for sample in samples])
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
            logits, past = self._forward(tokens, mask, past)

    def _extend(self, samples: list[_Sample], logits: torch.Tensor) -> None:
        requests = [sample.job.request for sample in samples]
        drawn = draw_tokens(logits, [r.temperature for r in requests], [s.stream for s in samples])
        logprobs = logits.log_softmax(1)
        chosen = logprobs.gather(1, drawn[:, None])[:, 0].tolist()
        for row, (sample, request, token) in enumerate(zip(samples, requests, drawn.tolist(), strict=True)):
            if token in self._ends:
                sample.finish_reason = "stop"
                continue
            sample.tokens.append(token)
            sample.logprobs.append(chosen[row])
            alternatives = []
            if self._may_open(request.choices, token):
                values, top = (part.tolist() for part in logprobs[row].topk(TOP_LOGPROBS))
                alternatives = list(zip(map(self._token_text, top), values, strict=True))
            sample.alternatives.append(alternatives)
            if (request.stop or request.settled_by) and self._has_stopped(sample):
                sample.finish_reason = "stop"
            elif len(sample.tokens) == sample.max_tokens:
                sample.finish_reason = "length"

    def _may_open(self, choices: tuple[str, ...], token: int) -> bool:
        opening = bare(self._token_text(token)) if choices else ""
        return bool(opening) and any(choice.startswith(opening) for choice in choices)

    def _has_stopped(self, sample: _Sample) -> bool:
        request, text = sample.job.request, sample.opening + self.tokenizer.decode(sample.tokens)
        if request.settled_by and resolve_name(request.settled_by)(request.prompt, text):
            return True
        return any(stop in visible(text) for stop in request.stop)

    def _answers(self, prompt: _Prompt, sample: _Sample) -> list[Answer]:
        request = sample.job.request
        pieces = token_pieces(self.tokenizer, sample.tokens)
        steps = [Step(*step) for step in zip(pieces, sample.logprobs, sample.alternatives, strict=True)]
        sent = {"prompt": prompt.text, "temperature": request.temperature, "max_tokens": sample.job.max_tokens}
        response = local_response(request, prompt.text, steps, "".join(pieces), sample.finish_reason or "", sent)
        response.prompt_tokens, response.completion_tokens = len(prompt.tokens), len(sample.tokens)
        return [Answer(request, rerun, response) for rerun in sample.reruns]
