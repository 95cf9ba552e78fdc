#!/usr/bin/env python3
"""Downloads all-MiniLM-L6-v2, and writes it in the format that llama.cpp serves.

usage: minilm_gguf.py FILE
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def spelled(token: str) -> str:
    """WordPiece marks the pieces that go on with a word, and llama.cpp those that begin one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"


def main(target: str) -> None:
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    tokens = Path(hf_hub_download(MODEL, "vocab.txt")).read_text().rstrip("\n").split("\n")
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    file = gguf.GGUFWriter(target, "bert")
    file.add_block_count(config["num_hidden_layers"])
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(config["num_attention_heads"])
    file.add_layer_norm_eps(config["layer_norm_eps"])
    file.add_causal_attention(False)
    file.add_pooling_type(gguf.PoolingType.MEAN)

    file.add_tokenizer_model("bert")
    file.add_token_list([spelled(token) for token in tokens])
    file.add_token_type_count(config["type_vocab_size"])
    file.add_bos_token_id(tokens.index("[CLS]"))
    file.add_sep_token_id(tokens.index("[SEP]"))
    file.add_unk_token_id(tokens.index("[UNK]"))
    file.add_pad_token_id(tokens.index("[PAD]"))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in weights.items():
        if not name.startswith("pooler.") and name != "embeddings.position_ids":
            file.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.astype(np.float32))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    main(sys.argv[1])
