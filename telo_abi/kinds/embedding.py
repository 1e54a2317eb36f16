"""`Embedding.Model`: from texts to vectors."""

from dataclasses import dataclass, field, replace
from typing import Literal

import telo_abi as telo

_PLACEHOLDER = "{text}"


@dataclass
class Request:
    """By the time that a model gets it, each text is inside the resource's prompt template."""

    texts: list[str]
    intent: Literal["query", "passage"]
    options: dict[str, telo.Json] | None = None


@dataclass
class Usage:
    prompt_tokens: int = 0
    total_tokens: int = 0


@dataclass
class Result:
    """One vector for each text, in order. A model may give a two-dimensional array."""

    embeddings: list[list[float]]
    dimensions: int
    usage: Usage = field(default_factory=Usage)


@dataclass
class Prompts:
    """The fields that every model's resource has."""

    query_prompt: str | None = None
    passage_prompt: str | None = None

    def __post_init__(self) -> None:
        for key, each in (
            ("queryPrompt", self.query_prompt),
            ("passagePrompt", self.passage_prompt),
        ):
            if each is not None and _PLACEHOLDER not in each:
                raise ValueError(f"{key} lacks {_PLACEHOLDER}, so every text would embed alike")

    def apply(self, request: Request) -> tuple[Request]:
        template = self.query_prompt if request.intent == "query" else self.passage_prompt
        texts = [(template or _PLACEHOLDER).replace(_PLACEHOLDER, text) for text in request.texts]
        return (replace(request, texts=texts),)


class Model(
    telo.Interface,
    kind="Embedding.Model",
    source="oci://ghcr.io/telorun/embedding@0.11.3",
    config=Prompts,
):
    """A model that embeds texts."""

    @telo.method(prepare=Prompts.apply)
    async def embed(self, request: Request) -> Result:
        """Embed search queries, or the passages that they are to find."""
