import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from embeddings import Embedder, EmbedderConfig
from huggingface_hub import hf_hub_download
from retrieval import Answer, AnswerConfig, Index

import telo_abi as telo
from telo_abi.kinds import embedding, vector_store


@pytest.fixture(scope="session")
def folder():
    """Downloaded here, since the kernel would not wait for a slow connection."""
    hf_hub_download(EmbedderConfig.model, "onnx/model.onnx")
    return str(Path(hf_hub_download(EmbedderConfig.model, "tokenizer.json")).parent)


def embed(embedder, *texts):
    return np.array(embedder.methods.embed(embedding.Request(texts, "passage")).embeddings)


def logged(kernel, message):
    return [record for record in kernel.logs if record["message"] == message]


def test_texts_that_mean_alike_lie_close(kernel, folder):
    texts = ["A cat is sleeping", "The kitten takes a nap", "Interest rates rose again"]
    cat, kitten, rates = vectors = embed(kernel.start(Embedder, model=folder), *texts)
    assert vectors.shape == (3, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates


def test_the_model_is_loaded_once_in_init_and_released(kernel, folder):
    with kernel.start(Embedder, model=folder) as embedder:
        assert len(logged(kernel, "loaded the model")) == 1
        assert [len(embed(embedder, *["café"] * count)) for count in (0, 1, 40)] == [0, 1, 40]
    assert len(logged(kernel, "loaded the model")) == 1
    assert kernel.reverted == ["Loaded the model."]
    kernel.assert_clean()


def test_a_vector_does_not_depend_on_the_rest_of_its_batch(kernel, folder):
    embedder = kernel.start(Embedder, model=folder)
    beside_a_long_text = embed(embedder, "tea", "word " * 2000)[0]
    assert beside_a_long_text == pytest.approx(embed(embedder, "tea")[0], abs=1e-5)


def test_concurrent_calls_share_a_run_and_each_gets_its_own_vectors(kernel, folder):
    kernel.threshold = 5
    embedder = kernel.start(Embedder, model=folder)
    texts = [f"{number} cups of tea" for number in range(64)]
    with ThreadPoolExecutor(32) as pool:
        vectors = np.array(list(pool.map(lambda text: embed(embedder, text)[0], texts)))
    assert len(logged(kernel, "ran the model")) < len(texts)
    assert vectors == pytest.approx(embed(embedder, *texts), abs=1e-5)


@telo.controller
async def embed_much(inputs, config: AnswerConfig):
    await config.model.embed(embedding.Request(["tea"] * 32 + ["word " * 250] * 3200, "passage"))


def test_cancelling_stops_the_work_and_spares_the_next_call(kernel, folder):
    kernel.threshold = 5
    embedder = kernel.start(Embedder, model=folder)
    caller = kernel.start(embed_much, model=embedder)
    call = caller.begin()
    deadline = time.monotonic() + 30
    while not logged(kernel, "ran the model"):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    call.cancel()
    with pytest.raises(telo.Error) as raised:
        call.result()
    assert raised.value.code == "ERR_INVOKE_CANCELLED"
    assert len(logged(kernel, "ran the model")) < 101
    assert embed(embedder, "tea").shape == (1, 384)


def test_a_folder_without_a_model_fails_the_start(kernel, tmp_path):
    with pytest.raises(telo.Error, match="has no tokenizer") as raised:
        kernel.start(Embedder, model=str(tmp_path))
    assert raised.value.code == "ERR_MODEL_INCOMPLETE"
    kernel.assert_clean()


def test_the_index_ranks_filters_replaces_and_removes(kernel):
    index = kernel.start(Index, dimensions=2).methods

    def nearest(**options):
        return [each.id for each in index.query([1, 0], options).matches]

    assert nearest() == []
    vectors = {"east": [2, 0], "between": [1, 1], "north": [0, 1]}
    index.upsert([vector_store.Record(id, it, {"y": it[1]}) for id, it in vectors.items()])
    assert nearest(top_k=2) == ["east", "between"]
    assert nearest(metadata_filter={"y": {"$gt": 0}}) == ["between", "north"]
    index.upsert([vector_store.Record("east", [-1, 0])])
    assert nearest() == ["between", "north", "east"]
    assert index.delete({"ids": ["absent"], "metadata_filter": {"y": 1}}).removed == 2
    with pytest.raises(telo.Error, match="the index takes 2"):
        index.upsert([vector_store.Record("east", [1, 2, 3])])
    assert nearest() == ["east"]


def test_the_answer_starts_with_the_best_sentence(kernel, folder):
    answer = kernel.start(Answer, model=kernel.start(Embedder, model=folder), sentences=2)
    passages = ["Rates rose again. Bonds fell.", "They hunt at dusk. Cats sleep 15 hours a day."]
    output = answer.invoke({"question": "How long does a kitten nap?", "passages": passages})
    first, _ = output["output"]
    assert first["text"] == "Cats sleep 15 hours a day."
