"""Compares sentences with the published model all-MiniLM-L6-v2, compiled from its ONNX file.

It needs `pip install ".[onnx]" huggingface_hub "tokenizers>=1"`, and downloads 90 MB.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import mlir.jit

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make my program run faster?",
    "Tips for speeding up slow code",
    "The cat sleeps on the warm windowsill.",
]


def main(sentences: list[str]) -> None:
    # The number of sentences and their length may change from call to call.
    model = mlir.jit.from_onnx(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()

    encoded = tokenizer.encode_batch(sentences, padding=Padding())
    ids = np.array([sentence.ids for sentence in encoded])
    mask = np.array([sentence.attention_mask for sentence in encoded])
    tokens = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))

    vectors = (tokens * mask[..., None]).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for sentence, likeness in zip(sentences, vectors @ vectors[0], strict=True):
        print(f"{likeness:5.2f}  {sentence}")


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
