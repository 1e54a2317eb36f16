import time
from pathlib import Path

import numpy as np
import pytest
from embeddings import Embedder, EmbedderConfig
from huggingface_hub import hf_hub_download

import telo_abi as telo
from telo_abi.testing import Kernel


@pytest.fixture(scope="session")
def folder():
    """Downloaded here, since the kernel would not wait for a slow connection."""
    hf_hub_download(EmbedderConfig.model, "onnx/model.onnx")
    return str(Path(hf_hub_download(EmbedderConfig.model, "tokenizer.json")).parent)


def embed(embedder, *texts):
    return np.array(embedder.invoke({"texts": texts})["vectors"])


def logged(kernel, message):
    return [record for record in kernel.logs if record["message"] == message]


def test_texts_that_mean_alike_lie_close(kernel, folder):
    with Kernel(kernel.carrier, source=Path(__file__).parents[1]) as project:
        texts = ["A cat is sleeping", "The kitten takes a nap", "Interest rates rose again"]
        cat, kitten, rates = vectors = embed(project.start("Embedder"), *texts)
    assert vectors.shape == (3, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates


def test_the_model_is_loaded_once_in_init_and_released(kernel, folder):
    with kernel.start(Embedder, model=folder) as embedder:
        assert len(logged(kernel, "loaded the model")) == 1
        calls = [embedder.begin({"texts": ["café"] * count}) for count in (0, 1, 40)]
        assert [len(call.result()["vectors"]) for call in calls] == [0, 1, 40]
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
    calls = [embedder.begin({"texts": [text]}) for text in texts]
    invalid = embedder.begin({"texts": [7]})
    vectors = np.array([call.result()["vectors"][0] for call in calls])
    assert len(logged(kernel, "ran the model")) < len(calls)
    assert vectors == pytest.approx(embed(embedder, *texts), abs=1e-5)
    with pytest.raises(telo.Error, match="ERR_INPUT_INVALID"):
        invalid.result()


def test_cancelling_stops_the_work_and_spares_the_next_call(kernel, folder):
    kernel.threshold = 5
    embedder = kernel.start(Embedder, model=folder)
    call = embedder.begin({"texts": ["tea"] * 32 + ["word " * 250] * 3200})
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
