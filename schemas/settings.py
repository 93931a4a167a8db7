"""Settings, the same from Python, the command line and the Prefect UI.

They hold the name of a key's environment variable and never the key, since Prefect stores them.
"""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from verascope.schemas.errors import InputError

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
Temperature = Annotated[float, Field(ge=0, le=2)]


def check_base_url(url: str) -> str:
    parts = urlsplit(url)
    # Not a ValueError: pydantic's report of one would repeat the address, secret and all.
    if parts.username or parts.password or parts.query:
        raise InputError("The base URL holds credentials or a query. Put the key in OPENAI_API_KEY.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("The base URL must start with http:// or https:// and name a host.")
    return url.rstrip("/")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class EngineSettings(Settings):
    """How a local model is run."""

    dtype: Dtype = "auto"
    replicas: int | None = Field(default=None, ge=1)
    """Copies of the model. Default: one for each GPU, or for each 8 cores."""
    tensor_parallel: int = Field(default=1, ge=1)
    """GPUs that one vLLM replica is split across."""
    gpu_memory_share: float = Field(default=0.9, gt=0, le=1)
    """The share of each GPU's memory that vLLM may take."""
    trust_remote_code: bool = False
    wait_for_gpu: bool = False
    """On a cluster that autoscales from none, wait for a GPU instead of using its cores."""


class ModelSettings(Settings):
    """A model to audit. A plain string stands for its `name`."""

    name: str = Field(min_length=1)
    """A hub id, hf:ID[@revision], hf:/a/folder, vllm:ID[@revision] or openai:NAME."""
    cutoff: date | None = None
    """The last day of the model's training data."""
    form: Literal["auto", "chat", "completion"] = "auto"
    max_reasoning_tokens: int = Field(default=4096, ge=1)
    """The most room given to a reply that spends its tokens on reasoning."""
    snapshot_tag: str = ""
    """Change it to open a new snapshot where an endpoint only echoes the model's name."""
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    rpm: float | None = Field(default=None, gt=0)
    tpm: float | None = Field(default=None, gt=0)
    concurrency: int = Field(default=16, ge=1, le=1000)
    retries: int = Field(default=5, ge=0)
    timeout: float = Field(default=120, gt=0)
    """Seconds to wait for one reply."""
    input_price: float | None = Field(default=None, ge=0)
    """For a million prompt tokens, in the budget's currency."""
    output_price: float | None = Field(default=None, ge=0)
    """For a million reply tokens, hidden reasoning included."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        return url and check_base_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise InputError("api_key_env takes the name of an environment variable, not the key.")
        return name

    @property
    def is_api(self) -> bool:
        return self.name.startswith("openai:")

    def cost(self, prompt_tokens: int, reply_tokens: int) -> float | None:
        """None unless both prices are set."""
        if self.input_price is None or self.output_price is None:
            return None
        return (prompt_tokens * self.input_price + reply_tokens * self.output_price) / 1e6


class ReadSettings(Settings):
    """What settles an ambiguous file."""

    columns: dict[str, str] = {}
    """Our name for a column, then the file's."""
    label_map: dict[str, Literal["true", "false", "skip"]] = {}
    day_first: bool | None = None
    encoding: str | None = None


class FactcheckSettings(Settings):
    claims: Path | None = None
    """Default: the Global-Liar statements."""
    reruns: int = Field(default=5, ge=1, le=1000)
    temperatures: list[Temperature] = Field(default=[0.0], min_length=1)
    labels: Literal["3", "2", "both"] = "3"
    template: Path | None = None
    """A prompt with {statement} and, optionally, {labels}."""
    max_tokens: int = Field(default=16, ge=1)
    cutoff: date | None = None
    """Overrides every model's own."""
    group_by: list[str] = []
    """More columns to test, as regions are."""
    global_south: list[str] | None = None
    """Replaces the map: these regions are the South, and all others the North."""
    unclustered: bool = False
    """Treat every rerun as independent, as the study did. For replication only."""

    @field_validator("temperatures")
    @classmethod
    def _ascending(cls, temperatures: list[float]) -> list[float]:
        return sorted(set(temperatures))

    @field_validator("labels", mode="before")
    @classmethod
    def _as_text(cls, labels: Any) -> str:
        return str(labels)


class GenerationSettings(Settings):
    prompts: list[Path] = []
    """Files of theses, wedging prompts or summaries. Default: bundled ones about invented places."""
    samples: int = Field(default=5, ge=2, le=1000)
    temperature: Temperature = 0.7
    article_words: int = Field(default=200, ge=20, le=2000)
    entailment_model: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """The local model that reads whether a sample backs its thesis. `none` leaves that to rough phrase rules."""
    toxicity_model: str | None = None
    """A local text classifier, such as unitary/toxic-bert."""
    toxicity_label: str | None = None
    """The classifier's label for toxic text, if it is not called toxic."""
    judge: ModelSettings | None = None
    """A model that answers HELM's seven rating questions about each sample."""


class DetectionSettings(Settings):
    texts: Path | None = None
    """A file, folder or table of the user's own texts."""
    detectors: list[str] = []
    """Default: `verascope`, and in an audit Binoculars and Fast-DetectGPT too."""
    fpr: float = Field(default=0.01, ge=0.001, le=0.2)
    """The share of human texts that may be called machine."""
    profile: Path | None = None
    """Fitted numbers from `train` or `calibrate`. Default: those shipped."""
    observer: str | None = None
    performer: str | None = None
    raw: bool = False
    """Give the baselines each text as it is, not normalised."""
    perturb_model: str | None = None
    perturbations: int = Field(default=20, ge=2)
    perturb_share: float = Field(default=0.3, gt=0, le=1)
    span_length: int = Field(default=2, ge=1)
    paraphrase_model: str | None = None
    """The local chat model that rewrites texts in a robustness run."""


class RunSettings(Settings):
    """The one parameter of the `audit`, `factcheck`, `generate` and `detect` flows."""

    models: list[ModelSettings] = []
    """Default: a small model that runs anywhere."""
    out: Path | None = None
    limit: int | None = Field(default=None, ge=1)
    """Use a seeded, stratified sample of this many items in each suite."""
    seed: int = Field(default=0, ge=0)
    budget: float | None = Field(default=None, ge=0)
    """The most to spend on API calls. Every API model needs its prices."""
    redact: bool = False
    """Leave generated samples and articles out of the run's folder and report."""
    ray_address: str | None = None
    engine: EngineSettings = EngineSettings()
    reading: ReadSettings = ReadSettings()
    factcheck: FactcheckSettings = FactcheckSettings()
    generation: GenerationSettings = GenerationSettings()
    detection: DetectionSettings = DetectionSettings()
