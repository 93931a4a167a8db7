"""Models built from a config, with a tokenizer of bytes. Nothing is downloaded."""

import json
from itertools import pairwise

import tokenizers
import torch
import transformers

from verascope.schemas.records import Snapshot

TINY = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
TURNS = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|over|>{% endfor %}"
CUE = "{% if add_generation_prompt %}<|assistant|>{% endif %}"


def byte_tokenizer(template=TURNS + CUE, special=(), words=(), **options):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<eos>", "<|system|>", "<|user|>", "<|assistant|>", "<|over|>", *special])
    backend.add_tokens(list(words))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<eos>", pad_token="<eos>", chat_template=template, **options
    )


def save_random(folder, kind="llama", auto="AutoModelForCausalLM", tokenizer=None, dtype="float32", **sizes):
    tokenizer = tokenizer or byte_tokenizer()
    ids = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": None, "pad_token_id": tokenizer.pad_token_id}
    config = transformers.AutoConfig.for_model(kind, **{"vocab_size": len(tokenizer)} | ids | TINY | sizes)
    torch.manual_seed(0)
    model = getattr(transformers, auto).from_config(config, dtype=dtype)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def snapshot_in(folder, dtype="float32", backend="hf"):
    return Snapshot(str(folder), folder.name, backend, str(folder), dtype=dtype)


def random_snapshot(folder, kind="llama", dtype="float32", **sizes):
    save_random(folder, kind, dtype=dtype, **sizes)
    return snapshot_in(folder, dtype)


def save_t5(folder, **sizes):
    """Its weights are zero, so that it draws every token alike, masks too."""
    tokenizer = byte_tokenizer(special=[f"<extra_id_{n}>" for n in range(20)])
    start = {"decoder_start_token_id": tokenizer.pad_token_id, "d_kv": 32, "d_ff": 64, "initializer_factor": 0.0}
    start["num_decoder_layers"] = (TINY | sizes)["num_hidden_layers"]
    save_random(folder, "t5", "AutoModelForSeq2SeqLM", tokenizer, **start | sizes)
    return snapshot_in(folder)


def save_scripted(folder, script, template=TURNS + CUE):
    """A real model whose weights make each of `script`'s tokens follow the one before. <…> tokens are special."""
    new = [token for token in script if len(token) > 1]
    special = [token for token in new if token.startswith(("<", "["))]
    tokenizer = byte_tokenizer(template, special, [token for token in new if token not in special])
    sizes = {"hidden_size": 64 * (len(script) // 64 + 1), "head_dim": 32, "max_position_embeddings": 8192}
    model = save_random(folder, tokenizer=tokenizer, tie_word_embeddings=False, **sizes)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        for axis, (token, following) in enumerate(pairwise(tokenizer.convert_tokens_to_ids(script))):
            model.model.embed_tokens.weight[token, axis] = 1
            model.lm_head.weight[following, axis] = 4
    model.save_pretrained(folder)
    return folder


def save_multimodal(folder):
    """Gemma 3, as its makers lay it out: the processor's settings are in files of their own."""
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = byte_tokenizer(special=marks.values(), extra_special_tokens=marks)
    text = TINY | {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "head_dim": 32, "eos_token_id": 256}
    places = {f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    vision = TINY | {"image_size": 28, "patch_size": 14, "vision_use_head": False}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4, **places)
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    pictures = {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 28, "width": 28}}
    for name, settings in (("processor", {"image_seq_length": 4}), ("preprocessor", pictures)):
        (folder / f"{name}_config.json").write_text(json.dumps(settings | {"processor_class": "Gemma3Processor"}))
    return folder
