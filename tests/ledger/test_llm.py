"""`usage_of`, on answers that the vendors' own SDKs accept, as their objects and as plain JSON."""

import json
from pkgutil import resolve_name

import pytest
from pydantic import TypeAdapter

from quota_ledger import InvalidRequest
from quota_ledger.llm import StreamUsage, usage_of
from tests.support.llm_answers import (
    ANTHROPIC_USAGE,
    CHAT_USAGE,
    anthropic_events,
    anthropic_message,
    chat_chunks,
    chat_completion,
    response,
    web_search_call,
)

CHAT_UNITS = {"input": 400, "cached_input": 600, "cache_write": 0, "output": 200}
ANTHROPIC_UNITS = {
    "input": 100,
    "cached_input": 600,
    "cache_write": 200,
    "output": 200,
    "cache_write_1h": 100,
    "web_search": 1,
}
RESPONSES_USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
    "output_tokens": 200,
    "output_tokens_details": {"reasoning_tokens": 50},
    "total_tokens": 1200,
}
RESPONSES_UNITS = {"input": 100, "cached_input": 600, "cache_write": 300, "output": 200}
COMPACTION = {
    "type": "compaction",
    "input_tokens": 5000,
    "output_tokens": 70,
    "cache_read_input_tokens": 3,
    "cache_creation_input_tokens": 0,
}


def response_events(closing, usage):
    return [
        {"type": "response.created", "sequence_number": 0, "response": response(None)},
        {"type": closing, "sequence_number": 1, "response": response(usage)},
    ]


def chat_with(**details):
    return chat_completion({"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150, **details})


def units(**counts):
    return {"input": 0, "cached_input": 0, "cache_write": 0, "output": 0} | counts


CHAT, CHUNK = "openai.types.chat:ChatCompletion", "openai.types.chat:ChatCompletionChunk"
RESPONSE, EVENT = "openai.types.responses:Response", "openai.types.responses:ResponseStreamEvent"
MESSAGE, MESSAGE_EVENT = "anthropic.types:Message", "anthropic.types:RawMessageStreamEvent"

ANSWERS = {
    "chat": (CHAT, chat_completion(CHAT_USAGE), CHAT_UNITS),
    "chat, null details": (CHAT, chat_with(prompt_tokens_details=None), units(input=100, output=50)),
    "chat, null usage": (CHAT, chat_completion(None), None),
    "chat, audio": (
        CHAT,
        chat_with(prompt_tokens_details={"audio_tokens": 70}, completion_tokens_details={"audio_tokens": 45}),
        units(input=30, output=5, audio_input=70, audio_output=45),
    ),
    "chat, audio that was partly cached": (
        CHAT,
        chat_with(prompt_tokens_details={"audio_tokens": 70, "cached_tokens": 60}),
        units(cached_input=60, output=50, audio_input=40),
    ),
    "chat, from a proxy of Anthropic": (
        CHAT,
        chat_with(prompt_tokens_details={"cached_tokens": 60}, cache_creation_input_tokens=30),
        units(input=10, cached_input=60, cache_write=30, output=50),
    ),
    "chat stream": (CHUNK, chat_chunks(["a", "b"], CHAT_USAGE), CHAT_UNITS),
    "chat stream, cut": (CHUNK, chat_chunks(["a", "b"], CHAT_USAGE)[:-1], None),
    "responses": (RESPONSE, response(RESPONSES_USAGE), RESPONSES_UNITS),
    "responses, searching": (
        RESPONSE,
        response(
            RESPONSES_USAGE,
            [*[web_search_call()] * 2, web_search_call(action="open_page"), web_search_call(status="failed")],
        ),
        RESPONSES_UNITS | {"web_search": 2},
    ),
    "responses stream": (EVENT, response_events("response.completed", RESPONSES_USAGE), RESPONSES_UNITS),
    "responses stream, incomplete": (
        EVENT,
        response_events("response.incomplete", RESPONSES_USAGE),
        RESPONSES_UNITS,
    ),
    "responses stream, failed": (EVENT, response_events("response.failed", None), None),
    "responses stream, an error": (EVENT, [{"type": "error", "message": "No.", "sequence_number": 0}], None),
    "anthropic": (MESSAGE, anthropic_message(ANTHROPIC_USAGE), ANTHROPIC_UNITS),
    "anthropic, no cache": (
        MESSAGE,
        anthropic_message({"input_tokens": 7, "output_tokens": 9}),
        units(input=7, output=9),
    ),
    "anthropic, compacted": (
        "anthropic.types.beta:BetaMessage",
        anthropic_message({"input_tokens": 7, "output_tokens": 9, "iterations": [COMPACTION]}),
        units(input=5007, cached_input=3, output=79),
    ),
    "anthropic stream": (MESSAGE_EVENT, anthropic_events(ANTHROPIC_USAGE), ANTHROPIC_UNITS),
    "anthropic stream, cut": (
        MESSAGE_EVENT,
        anthropic_events(ANTHROPIC_USAGE)[:1],
        units(input=100, cached_input=600, cache_write=200, cache_write_1h=100, output=1),
    ),
}
answers = pytest.mark.parametrize(("sdk_type", "answer", "expected"), ANSWERS.values(), ids=ANSWERS)


@answers
def test_plain_json(sdk_type, answer, expected):
    assert usage_of(answer) == expected


@pytest.mark.slow  # the SDKs take seconds to import
@answers
def test_the_sdks_objects(sdk_type, answer, expected):
    parse = TypeAdapter(resolve_name(sdk_type)).validate_python

    assert usage_of(map(parse, answer) if isinstance(answer, list) else parse(answer)) == expected


@pytest.mark.slow
def test_the_sdks_own_streams_and_helpers():
    import anthropic
    import httpx2
    import openai

    def client(sdk, events):
        text = "".join(f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in events)
        reply = httpx2.Response(200, text=text, headers={"Content-Type": "text/event-stream"})
        return sdk(api_key="test", http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: reply)))

    ask = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
    for api, expected in (
        (client(openai.OpenAI, chat_chunks(["a"], CHAT_USAGE)).chat.completions, CHAT_UNITS),
        (client(anthropic.Anthropic, anthropic_events(ANTHROPIC_USAGE)).messages, ANTHROPIC_UNITS),
    ):
        assert usage_of(api.create(**ask, stream=True)) == expected
        with api.stream(**ask) as events:
            assert usage_of(events) == expected


@pytest.mark.parametrize(
    ("usage", "expected"),
    [(CHAT_USAGE, CHAT_UNITS), (RESPONSES_USAGE, RESPONSES_UNITS), (ANTHROPIC_USAGE, ANTHROPIC_UNITS)],
)
def test_the_usage_object_alone_is_enough(usage, expected):
    assert usage_of(usage) == expected


def test_a_stream_can_be_read_as_it_passes():
    stream, outputs = StreamUsage(), []
    for event in anthropic_events(ANTHROPIC_USAGE):
        stream.add(event)
        outputs.append(stream.usage["output"])

    assert outputs == [1, 100, 200, 200]


async def events_to_come():
    yield {}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (json.dumps(chat_completion(CHAT_USAGE)), "this str is not an OpenAI or Anthropic answer"),
        (["data: [DONE]"], "this str is not"),
        (None, "this NoneType is not"),
        ({"usageMetadata": {"promptTokenCount": 1}}, "this dict is not"),
        (events_to_come(), "each event of an async stream to StreamUsage"),
        (anthropic_events(ANTHROPIC_USAGE)[1:], "pass a stream from its first event"),
        (chat_with(prompt_tokens="100"), "usage.prompt_tokens: must be a whole number"),
        (chat_with(completion_tokens=-1), "usage.completion_tokens: must be a whole number"),
        (chat_with(prompt_tokens_details={"cached_tokens": 101}), "is 100, but its parts add up to 101"),
    ],
)
def test_what_cannot_be_read_is_never_taken_for_free(answer, cause):
    with pytest.raises(InvalidRequest, match=cause):
        usage_of(answer)
