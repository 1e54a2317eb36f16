"""Sentence embeddings from an ONNX model, which concurrent calls share in batches."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

import telo_abi as telo

log = logging.getLogger(__name__)

TEXTS_IN_A_RUN = 32
Vector = NDArray[np.float32]


@dataclass
class EmbedderConfig:
    model: str = "Xenova/all-MiniLM-L6-v2"
    max_tokens: int = 256


@dataclass
class Inputs:
    texts: list[str]


# One run already uses every core, so a second at once would only slow both.
@telo.controller(concurrency=1, queue=256, timeout=60)
@dataclass
class Embedder:
    config: EmbedderConfig
    ctx: telo.Context

    def init(self) -> Iterator[None]:
        """Loaded the model."""
        tokenizer = Tokenizer.from_file(self.locate("tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(self.config.max_tokens), Padding()
        self.tokenizer = tokenizer.compile()
        self.session = onnxruntime.InferenceSession(
            self.locate("onnx/model.onnx"), providers=["CPUExecutionProvider"]
        )
        log.info("loaded the model", extra={"model": self.config.model})
        yield
        del self.session, self.tokenizer

    def locate(self, name: str) -> str:
        folder = Path(self.config.model)
        if not folder.is_dir():
            return hf_hub_download(self.config.model, name)
        if not (folder / name).is_file():
            raise telo.Error("ERR_MODEL_INCOMPLETE", f"{folder} has no {name}")
        return str(folder / name)

    @telo.batched(max_size=32, max_wait=0.005)
    def invoke(self, inputs: list[Inputs]) -> list[dict[str, list[Vector]]]:
        vectors = iter(self.embed_all([text for each in inputs for text in each.texts]))
        return [{"vectors": list(itertools.islice(vectors, len(each.texts)))} for each in inputs]

    def embed_all(self, texts: list[str]) -> list[Vector]:
        token, options = self.ctx.token, onnxruntime.RunOptions()
        # Python cannot interrupt native code, so the runtime is asked to stop itself.
        withdraw = token.on_cancel(lambda: setattr(options, "terminate", True))
        vectors: list[Vector] = []
        try:
            for start in range(0, len(texts), TEXTS_IN_A_RUN):
                vectors.extend(self.embed(texts[start : start + TEXTS_IN_A_RUN], options))
                log.debug("ran the model", extra={"done": len(vectors)})
        finally:
            withdraw()
            # A terminated run raises onnxruntime's own error, which must not hide the signal.
            token.raise_if_cancelled()
        return vectors

    def embed(self, texts: list[str], options: onnxruntime.RunOptions) -> Vector:
        encodings = self.tokenizer.encode_batch(texts)
        mask = np.array([each.attention_mask for each in encodings], np.int64)
        feed = {
            "input_ids": np.array([each.ids for each in encodings], np.int64),
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        }
        states = self.session.run(None, feed, options)[0]
        # The mean over real tokens, at unit length. Scaling makes dividing by the count needless.
        sums = (states * mask[:, :, None].astype(np.float32)).sum(axis=1)
        vectors: Vector = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors
