"""What holds for any text, any division of the bytes and any order of readers."""

import asyncio
import json
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.proxy.flight import Flight, TooSlowError
from semcached.proxy.formats import FORMATS
from semcached.proxy.formats.base import Completion, Stamp
from tests.proxy import upstream
from tests.proxy.support import Reply, body_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
kinds = st.sampled_from(list(upstream.FORMATS))
answers = st.text(min_size=1).filter(str.strip)
NAMES = "model messages role content type text stream stream_options prompt system tools metadata choices delta done"
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["user", "system", "text", "message", "Why?", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
    max_leaves=12,
)


def replayed(kind, stream, text):
    wire = FORMATS[upstream.FORMATS[kind]]
    chat = wire.read(json.dumps(body_of(kind, "Why?", stream=stream)).encode())
    return wire.transcript(chat), wire.replay(chat, Completion(text), Stamp("1", 0))


@seeded
@given(kinds, st.booleans(), answers, st.integers(1, 300))
def test_a_reply_reads_the_same_however_its_bytes_arrive(kind, stream, text, step):
    transcript, body = replayed(kind, stream, text)
    relayed = b"".join(transcript.feed(body[start : start + step]) for start in range(0, len(body), step))
    assert relayed + transcript.close() == body
    assert transcript.completion().text == Reply(200, None, body).text == text


@seeded
@given(kinds, st.booleans(), answers, st.data())
def test_no_part_of_a_reply_passes_for_the_whole(kind, stream, text, data):
    transcript, body = replayed(kind, stream, text)
    transcript.feed(body[: data.draw(st.integers(1, len(body.rstrip()) - 1))])
    transcript.close()
    assert transcript.completion() is None


@seeded
@given(kinds, st.sampled_from(NAMES.split()), documents)
def test_no_request_makes_a_format_raise(kind, name, value):
    chat = FORMATS[upstream.FORMATS[kind]].read(json.dumps(body_of(kind, "Why?") | {name: value}).encode())
    assert chat.bypass or chat.question.strip()


@seeded
@given(kinds, st.booleans(), st.lists(documents, max_size=4))
def test_no_reply_makes_a_format_raise(kind, stream, events):
    transcript, _ = replayed(kind, stream, "Because.")
    for event in events:
        transcript.feed(b"data: " * (stream and kind in ("openai", "anthropic")) + json.dumps(event).encode() + b"\n")
    transcript.close()
    assert transcript.completion() is None


@seeded
@given(st.lists(st.binary(min_size=1, max_size=9), max_size=30), st.lists(st.integers(0, 40), min_size=1, max_size=4))
def test_a_reader_gets_everything_in_order_or_is_told_that_it_fell_behind(chunks, pauses):
    async def read(flight, seat, pause):
        got = []
        try:
            while chunk := await flight.read(seat):
                got.append(chunk)
                for _ in range(pause):
                    await asyncio.sleep(0)
        except TooSlowError:
            assert got == chunks[: len(got)]
            return None
        return got

    async def fly():
        flight = Flight(window=20)
        with ExitStack() as stack:
            readers = asyncio.gather(*(read(flight, stack.enter_context(flight.seat()), pause) for pause in pauses))
            for chunk in chunks:
                await flight.publish(chunk)
            flight.land()
            return await readers

    results = asyncio.run(fly())
    assert chunks in results
    assert all(result in (chunks, None) for result in results)
    assert None not in results or sum(map(len, chunks)) > 20


@pytest.mark.parametrize("kind", upstream.FORMATS)
def test_an_endless_answer_is_relayed_but_not_kept(kind):
    transcript, body = replayed(kind, True, "word " * 2**19)
    assert transcript.feed(body) == body
    assert transcript.completion() is None
