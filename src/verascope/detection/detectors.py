"""Every detector by name, and how a set of them scores a set of texts."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal

from verascope.backends.hardware import Hardware
from verascope.backends.protocols import Recipe
from verascope.collect.results import Computation, Compute
from verascope.detection import zero_shot
from verascope.detection.models import Pair, perturbing, resolve_pair, resolve_perturber
from verascope.detection.normalise import Normalised, normalise
from verascope.detection.profile import Profile, load_profile
from verascope.detection.text_baselines import Unmasking, ppmd
from verascope.schemas import keys
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.schemas.scores import TokenScores
from verascope.schemas.settings import DetectionSettings, EngineSettings
from verascope.store.database import Store

OURS = "verascope"
SHORTEST_SCORABLE = 30
"""In characters, since some scripts have no spaces."""


@dataclass(frozen=True)
class Detector:
    needs: Literal["text", "unmasking", "scores", "perturbations"]
    direction: int
    """1 if a machine's text scores high, -1 if low."""
    spread: float
    """A difference between two texts' scores that gives odds of about 3 to 1 on which is the machine's."""
    score: Callable[["Evidence"], float]


DETECTORS = {
    OURS: Detector("scores", 1, 1.0, lambda e: e.bench.profile.model.score(e.text, e.scores)),
    "binoculars": Detector("scores", -1, 0.03, lambda e: zero_shot.binoculars(e.scores)),
    "fastdetectgpt": Detector("scores", 1, 0.7, lambda e: zero_shot.fast_detect_gpt(e.scores)),
    "lrr": Detector("scores", 1, 0.1, lambda e: zero_shot.lrr(e.scores)),
    "loglikelihood": Detector("scores", 1, 0.25, lambda e: zero_shot.log_likelihood(e.scores)),
    "logrank": Detector("scores", -1, 0.15, lambda e: zero_shot.log_rank(e.scores)),
    "entropy": Detector("scores", -1, 0.3, lambda e: zero_shot.entropy(e.scores)),
    "npr": Detector("perturbations", 1, 0.1, lambda e: zero_shot.npr(*e.perturbed)),
    "detectgpt": Detector("perturbations", 1, 2.0, lambda e: zero_shot.detect_gpt(*e.perturbed)),
    "ppmd": Detector("text", 1, 0.04, lambda e: ppmd(e.text)),
    "unmasking": Detector("unmasking", -1, 0.1, lambda e: json.loads(e.stored(e.bench.unmasking_areas))),
    "length": Detector("text", 1, 500, lambda e: len(e.text)),
}


@dataclass
class Evidence:
    """What the store holds on one text, read when a detector asks for it."""

    bench: "Bench"
    store: Store
    text: str

    def stored(self, computation: Computation, text: str | None = None) -> bytes:
        return self.store.result(computation.key(self.text if text is None else text))

    @cached_property
    def scores(self) -> TokenScores:
        return TokenScores.from_bytes(self.stored(self.bench.models.scoring))

    @cached_property
    def perturbed(self) -> tuple[TokenScores, list[TokenScores]]:
        texts = [self.text, *json.loads(self.stored(self.bench.perturbing))]
        own, *copies = (TokenScores.from_bytes(self.stored(self.bench.models.observer_alone.scoring, t)) for t in texts)
        return own, copies


@dataclass(frozen=True)
class Scored:
    normalised: Normalised
    tokens: int
    scores: dict[str, float]
    """By detector; NaN where the text is unscorable."""


@dataclass(frozen=True)
class Bench:
    """A set of detectors with the models that they need."""

    names: list[str]
    settings: DetectionSettings
    profile: Profile
    pair: Pair | None = None
    perturber: Snapshot | None = None
    unmasking: Unmasking = field(default_factory=Unmasking)
    warnings: list[str] = field(default_factory=list)

    @property
    def models(self) -> Pair:
        assert self.pair
        return self.pair

    @property
    def is_calibrated(self) -> bool:
        return self.pair is not None and not self.profile.mismatch(self.pair)

    @property
    def perturbing(self) -> Computation:
        assert self.perturber
        return perturbing(self.perturber, self.settings, self.models.loading)

    @property
    def unmasking_areas(self) -> Computation:
        options = asdict(self.unmasking)
        recipe = Recipe("verascope.detection.text_baselines:Unmasking", options)
        return Computation("Unmasking", keys.unmasking(options), recipe, "areas", batch_characters=8000)

    def _seen_by(self, name: str, text: str, normalised: Normalised) -> str | None:
        if len(normalised.text) < SHORTEST_SCORABLE and name != "length":
            return None
        return text if self.settings.raw and name != OURS else normalised.text

    def score(self, texts: Iterable[str], compute: Compute) -> dict[str, Scored]:
        cleaned = {text: normalise(text) for text in texts}

        def needing(need: str) -> list[str]:
            names = [name for name in self.names if DETECTORS[name].needs == need]
            seen = (self._seen_by(name, *item) for name in names for item in cleaned.items())
            return [text for text in dict.fromkeys(seen) if text is not None]

        with Store() as store:
            if wanted := needing("scores"):
                compute(self.models.scoring, wanted)
            if wanted := needing("unmasking"):
                compute(self.unmasking_areas, wanted)
            if wanted := needing("perturbations"):
                compute(self.perturbing, wanted)
                copies = [copy for text in wanted for copy in json.loads(store.result(self.perturbing.key(text)))]
                compute(self.models.observer_alone.scoring, wanted + copies)
            return {text: self._score_one(store, text, normalised) for text, normalised in cleaned.items()}

    def _score_one(self, store: Store, text: str, normalised: Normalised) -> Scored:
        evidence: dict[str, Evidence] = {}
        scores, tokens = dict.fromkeys(self.names, math.nan), 0
        for name in self.names:
            if (seen := self._seen_by(name, text, normalised)) is not None:
                about = evidence.setdefault(seen, Evidence(self, store, seen))
                if DETECTORS[name].needs == "scores":
                    tokens = len(about.scores)
                    if tokens < 2:
                        continue
                scores[name] = float(DETECTORS[name].score(about))
        return Scored(normalised, tokens, scores)


def set_up_bench(
    settings: DetectionSettings, engine: EngineSettings, hardware: Hardware, default: Sequence[str] = (OURS,)
) -> Bench:
    """Check the names and identify the models. No weights are loaded."""
    names = list(dict.fromkeys(name.lower().replace("-", "") for name in settings.detectors or default))
    for name in set(names) - set(DETECTORS):
        raise InputError(f"Unknown detector {name!r}. Choose from: {', '.join(DETECTORS)}.")
    bench = Bench(names, settings, load_profile(settings.profile))
    needs = {DETECTORS[name].needs for name in names}
    if not needs & {"scores", "perturbations"}:
        return bench
    if not (settings.observer or settings.performer) and (OURS in names or settings.profile):
        settings, engine = bench.profile.own_models(settings, engine)
    with Store() as store:
        pair = resolve_pair(store, settings, engine, hardware)
        perturber = resolve_perturber(store, settings, hardware) if "perturbations" in needs else None
    if mismatch := bench.profile.mismatch(pair):
        if OURS in names and settings.detectors:
            raise InputError(f"{mismatch} Fit a profile for these models with `verascope train`.")
        names = [name for name in names if name != OURS] or ["binoculars"]
        bench.warnings.append(f"{mismatch} Scores are given without verdicts; `verascope train` fits new ones.")
    return replace(bench, names=names, pair=pair, perturber=perturber)
