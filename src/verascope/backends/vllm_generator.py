"""Sampling with vLLM, which batches and shares prefixes by itself."""

from collections.abc import Sequence
from typing import Any

import transformers

from verascope.backends.model_files import local_folder
from verascope.backends.responses import (
    TOP_LOGPROBS,
    Step,
    local_response,
    render_prompt,
    token_pieces,
    too_long,
    with_room_to_reason,
)
from verascope.backends.torch_models import load_tokenizer
from verascope.backends.vllm_engine import import_vllm, start_engine
from verascope.schemas.records import Answer, Job, Response, Snapshot
from verascope.schemas.settings import EngineSettings

_LONGEST_PROMPT = 4096


class VllmGenerator:
    def __init__(self, snapshot: Snapshot, engine: EngineSettings, max_reasoning_tokens: int) -> None:
        self._tokenizer = load_tokenizer(snapshot, engine.trust_remote_code)
        self._ceiling = max_reasoning_tokens
        config = transformers.AutoConfig.from_pretrained(
            local_folder(snapshot), trust_remote_code=engine.trust_remote_code
        ).get_text_config()
        # vLLM will not start unless one sequence of the full context fits, and some contexts are huge.
        needed = _LONGEST_PROMPT + max_reasoning_tokens
        self._context = min(getattr(config, "max_position_embeddings", needed), needed)
        self._llm = start_engine(snapshot, engine, max_model_len=self._context, enable_prefix_caching=True)

    def generate(self, jobs: Sequence[Job]) -> list[Answer]:
        return with_room_to_reason(self._generate, jobs, self._ceiling)

    def _generate(self, jobs: Sequence[Job]) -> list[Answer]:
        answers, samples, prompts, settings = [], [], [], []
        for job in jobs:
            request = job.request
            text, tokens = render_prompt(self._tokenizer, request)
            if len(tokens) + request.max_tokens > self._context:
                answers += too_long(job, len(tokens), self._context)
                continue
            # Each rerun is its own sequence with its own seed; the prefix cache shares their prefill.
            for reruns in job.decodings:
                samples.append((job, reruns, text))
                prompts.append({"prompt_token_ids": tokens})
                settings.append(
                    import_vllm().SamplingParams(
                        temperature=request.temperature,
                        max_tokens=min(job.max_tokens, self._context - len(tokens)),
                        seed=request.sample_seed(reruns[0]),
                        stop=list(request.stop),
                        logprobs=TOP_LOGPROBS if request.choices else 0,
                    )
                )
        outputs = self._llm.generate(prompts, settings, use_tqdm=False) if prompts else []
        for (job, reruns, text), output in zip(samples, outputs, strict=True):
            response = self._response(job, text, output)
            answers += [Answer(job.request, rerun, response) for rerun in reruns]
        return answers

    def _response(self, job: Job, prompt: str, output: Any) -> Response:
        sample = output.outputs[0]
        ended_itself = sample.finish_reason == "stop" and not isinstance(sample.stop_reason, str)
        tokens = list(sample.token_ids)[: -1 if ended_itself else None]
        pieces = token_pieces(self._tokenizer, tokens)
        steps = [
            Step(piece, top[token].logprob, [(other.decoded_token, other.logprob) for other in top.values()])
            for piece, token, top in zip(pieces, tokens, sample.logprobs, strict=False)
        ]
        sent = {"prompt": prompt, "temperature": job.request.temperature, "max_tokens": job.max_tokens}
        response = local_response(job.request, prompt, steps, "".join(pieces), sample.finish_reason, sent)
        response.prompt_tokens, response.completion_tokens = len(output.prompt_token_ids), len(tokens)
        return response
