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
from telo_abi.kinds import embedding

log = logging.getLogger(__name__)

TEXTS_IN_A_RUN = 32
# A text's vector, and how many tokens it had.
Row = tuple[NDArray[np.float32], int]


@dataclass
class EmbedderConfig:
    model: str = "Xenova/all-MiniLM-L6-v2"
    max_tokens: int = 256


# One run already uses every core, so a second at once would only slow both.
@telo.controller(implements=embedding.Model, concurrency=1, queue=256, timeout=60)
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
        self.dimensions: int = self.session.get_outputs()[0].shape[-1]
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
    def embed(self, requests: list[embedding.Request]) -> list[embedding.Result]:
        rows = iter(self.embed_all([text for each in requests for text in each.texts]))
        results = []
        for request in requests:
            mine = list(itertools.islice(rows, len(request.texts)))
            tokens = sum(count for _, count in mine)
            vectors = [vector.tolist() for vector, _ in mine]
            usage = embedding.Usage(tokens, tokens)
            results.append(embedding.Result(vectors, self.dimensions, usage))
        return results

    def embed_all(self, texts: list[str]) -> list[Row]:
        token, options = self.ctx.token, onnxruntime.RunOptions()
        # Python cannot interrupt native code, so the runtime is asked to stop itself.
        withdraw = token.on_cancel(lambda: setattr(options, "terminate", True))
        rows: list[Row] = []
        try:
            for start in range(0, len(texts), TEXTS_IN_A_RUN):
                rows.extend(self.run_model(texts[start : start + TEXTS_IN_A_RUN], options))
                log.debug("ran the model", extra={"done": len(rows)})
        finally:
            withdraw()
            # A terminated run raises onnxruntime's own error, which must not hide the signal.
            token.raise_if_cancelled()
        return rows

    def run_model(self, texts: list[str], options: onnxruntime.RunOptions) -> list[Row]:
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
        vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return list(zip(vectors, mask.sum(axis=1).tolist(), strict=True))
