"""Fit the local reader: low-rank changes to an entailment model, and one head for each question.

python training/reader/fit.py examples.jsonl MODEL reader.safetensors

It needs only torch and transformers.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

RANK, BATCH, MOST_TOKENS, SMOOTHING, FROZEN_LAYERS = 16, 8, 384, 0.04, 5
# The entailment model's own outputs that each head starts from.
STARTS = {
    "verdict": ["entailment", "contradiction", "neutral", "neutral", "neutral"],
    "compliance": ["entailment", "contradiction", "neutral", "neutral"],
}


class LowRank(torch.nn.Module):
    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.up = torch.nn.Parameter(torch.zeros(rows, RANK))
        self.down = torch.nn.Parameter(torch.randn(RANK, columns) / columns**0.5)

    def forward(self, layer: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        return output + inputs[0] @ self.down.T @ self.up.T


class Reader(torch.nn.Module):
    def __init__(self, base: Any) -> None:
        super().__init__()
        self.base = base.requires_grad_(False)
        linear = {n: m for n, m in base.named_modules() if isinstance(m, torch.nn.Linear) and n != "classifier"}
        frozen = {f"layer.{at}." for at in range(FROZEN_LAYERS)}
        self.changes = {n: LowRank(*m.weight.shape) for n, m in linear.items() if not any(f in n for f in frozen)}
        for name, layer in linear.items():
            layer.to(torch.bfloat16)
            if name in self.changes:
                layer.register_forward_hook(self.changes[name])
        self.register_buffer("distances", base.deberta.encoder.get_rel_embedding().detach())
        self.trained = torch.nn.ModuleList(self.changes.values())
        self.heads = torch.nn.ModuleDict()
        for question, starts in STARTS.items():
            rows = [base.config.label2id[label] for label in starts]
            head = self.heads[question] = torch.nn.Linear(base.config.hidden_size, len(rows))
            head.load_state_dict({name: value[rows] for name, value in base.classifier.state_dict().items()})
        base.classifier = torch.nn.Identity()

    def _keep_distances_up_to(self, length: int) -> None:
        """DeBERTa scores each token against all 512 distances, though a short batch can use few of them."""
        encoder, middle = self.base.deberta.encoder, len(self.distances) // 2
        span = min(middle, length)
        encoder.get_rel_embedding = lambda: self.distances[middle - span : middle + span]
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = span

    def forward(self, question: str, inputs: Any) -> torch.Tensor:
        self._keep_distances_up_to(inputs["input_ids"].shape[1])
        with torch.autocast(self.base.device.type, torch.bfloat16):
            return self.heads[question](self.base(**inputs).logits).float().log_softmax(-1)

    def weights(self) -> dict[str, torch.Tensor]:
        found = {f"{name}.{part}": w for name, change in self.changes.items() for part, w in change.named_parameters()}
        found |= {f"heads.{name}": weight for name, weight in self.heads.named_parameters()}
        return {name: weight.detach().half().cpu() for name, weight in found.items()}


def batches_of(rows: list[dict[str, Any]], rng: random.Random) -> list[list[dict[str, Any]]]:
    """Each batch asks one question, of replies that are roughly as long."""
    batches = []
    for question in STARTS:
        alike = [row for row in rows if row["question"] == question]
        alike.sort(key=lambda row: sum(map(len, row["pair"])) * rng.lognormvariate(0, 0.12))
        batches += [alike[at : at + BATCH] for at in range(0, len(alike), BATCH)]
    return rng.sample(batches, len(batches))


def fit(rows: list[dict[str, Any]], base: Any, tokenizer: Any, rate: float, seed: int = 0) -> Reader:
    torch.manual_seed(seed)
    # Dropout is off: it is slow on a CPU, and each example is seen once.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    reader, batches = Reader(base).to(device).eval(), batches_of(rows, random.Random(seed))
    optimiser = torch.optim.AdamW([p for p in reader.parameters() if p.requires_grad], rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, len(batches) // 20, len(batches))
    for step, batch in enumerate(batches):
        replies, hypotheses = map(list, zip(*(row["pair"] for row in batch), strict=True))
        inputs = tokenizer(
            replies,
            hypotheses,
            padding=True,
            pad_to_multiple_of=8,
            truncation=True,
            max_length=MOST_TOKENS,
            return_tensors="pt",
        )
        chances = reader(batch[0]["question"], inputs.to(device))
        allowed = torch.tensor([row["allowed"] for row in batch], device=device)
        loss = -chances.masked_fill(~allowed, -torch.inf).logsumexp(-1).mean() - SMOOTHING * chances.mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        if step % 20 == 0:
            print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)
    return reader


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("examples", "model", "out"):
        parser.add_argument(name)
    parser.add_argument("--rate", type=float, default=6e-4)
    args = parser.parse_args()
    examples = map(json.loads, Path(args.examples).read_text(encoding="utf-8").splitlines())
    fitted = fit(
        list(examples),
        transformers.AutoModelForSequenceClassification.from_pretrained(args.model, dtype="float32"),
        transformers.AutoTokenizer.from_pretrained(args.model),
        args.rate,
    )
    save_file(fitted.weights(), args.out)
