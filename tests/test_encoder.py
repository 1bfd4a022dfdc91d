import numpy as np
import pytest

from semcached.encoder.embed import Encoder
from semcached.encoder.models import built_in
from tests.conftest import MODEL_DIR


def test_the_int8_graph_gives_the_published_models_similarity(encoder):
    first, second = encoder.embed(["Qual o prazo de entrega?", "quanto tempo demora para chegar?"])
    assert first @ second == pytest.approx(0.63, abs=0.025)


def test_padding_in_a_batch_does_not_move_a_vector(encoder):
    texts = ["refund", "How long does it take for a parcel to reach an address on an island?"]
    alone = np.concatenate([encoder.embed([text]) for text in texts])
    assert (alone * encoder.embed(texts)).sum(axis=1).min() > 0.995


def test_text_that_a_vector_would_not_cover_is_unreadable(encoder):
    assert encoder.count_tokens("Posso cancelar? 你好")
    assert not any(map(encoder.count_tokens, ["", "word " * 130, "a" * 10**6]))
    assert not Encoder.load("english", MODEL_DIR).count_tokens("is this 👍")


def test_sentencepiece_gives_the_vectors_that_fastembeds_own_tokenizer_does(encoder):
    stock = Encoder.load(str(built_in("multilingual").folder(MODEL_DIR)), MODEL_DIR)
    for text in ["Não posso  cancelar?", "привет, 你好 👍", "ｆｕｌｌ ① width\n", "𓀀 unknown", "word " * 200]:
        assert stock.embed([text])[0] @ encoder.embed([text])[0] > 0.99999
        assert stock.count_tokens(text) == encoder.count_tokens(text)


def test_a_local_folder_is_a_model_of_its_own_name():
    built = Encoder.load("english", MODEL_DIR)
    local = Encoder.load(str(built_in("english").folder(MODEL_DIR)), MODEL_DIR)
    assert local.name != built.name
    assert local.probe @ built.probe > 0.999
