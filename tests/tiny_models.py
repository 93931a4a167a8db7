"""Models built from a config, with a tokenizer of bytes. Nothing is downloaded."""

from itertools import pairwise

import tokenizers
import torch
import transformers

TINY = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
TURNS = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|over|>{% endfor %}"
CUE = "{% if add_generation_prompt %}<|assistant|>{% endif %}"


def byte_tokenizer(template=TURNS + CUE, special=(), words=()):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<eos>", "<|system|>", "<|user|>", "<|assistant|>", "<|over|>", *special])
    backend.add_tokens(list(words))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<eos>", pad_token="<eos>", chat_template=template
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


def save_scripted(folder, script, template=TURNS + CUE):
    """A real model whose weights make each of `script`'s tokens follow the one before. <…> tokens are special."""
    new = [token for token in script if len(token) > 1]
    special = [token for token in new if token.startswith(("<", "["))]
    tokenizer = byte_tokenizer(template, special, [token for token in new if token not in special])
    model = save_random(folder, tokenizer=tokenizer, tie_word_embeddings=False, max_position_embeddings=8192)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        for axis, (token, following) in enumerate(pairwise(tokenizer.convert_tokens_to_ids(script))):
            model.model.embed_tokens.weight[token, axis] = 1
            model.lm_head.weight[following, axis] = 4
    model.save_pretrained(folder)
    return folder
