"""The same two answers from controllers and from FastAPI, which is both sidecar and mount."""

from dataclasses import dataclass
from typing import Any

import numpy
from fastapi import FastAPI
from pydantic import BaseModel

import telo_abi as telo

# As in controllers.mjs. No model runs, so that only the way there and back is timed.
VECTORS = (numpy.arange(160 * 384) * 7919 % 10007 / 10007 - 0.5).astype("float32").reshape(160, 384)


@dataclass
class Visitor:
    name: str


@dataclass
class Wanted:
    count: int


@telo.controller
def greeting(inputs: Visitor) -> dict[str, Any]:
    return {"message": f"Hello, {inputs.name}!", "length": len(inputs.name)}


@telo.controller
def embeddings(inputs: Wanted) -> dict[str, Any]:
    return {"embeddings": VECTORS[: inputs.count]}


class Greeting(BaseModel):
    message: str
    length: int


class Embeddings(BaseModel):
    embeddings: list[list[float]]


app = FastAPI()


# With a model for its answer and no thread, each route takes FastAPI's fastest path.
@app.get("/greeting")
async def get_greeting(name: str) -> Greeting:
    return Greeting(message=f"Hello, {name}!", length=len(name))


@app.get("/embeddings")
async def get_embeddings(count: int) -> Embeddings:
    return Embeddings(embeddings=VECTORS[:count].tolist())


web = telo.asgi(app)
