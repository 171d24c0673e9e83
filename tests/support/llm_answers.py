"""Models' answers, as the JSON that OpenAI and Anthropic send."""

CHAT_USAGE = {
    "prompt_tokens": 1000,
    "prompt_tokens_details": {"cached_tokens": 600},
    "completion_tokens": 200,
    "completion_tokens_details": {"reasoning_tokens": 50},
    "total_tokens": 1200,
}
ANTHROPIC_USAGE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
    "output_tokens": 200,
    "server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 0},
}


def chat_completion(usage, text="Hello", model="gpt-4o"):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return head | {"choices": [choice], "usage": usage}


def chat_chunks(texts, usage, model="gpt-4o"):
    head = {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": model,
        "usage": None,
    }
    choices = [{"index": 0, "delta": {"role": "assistant", "content": text}} for text in texts]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    return [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}]


def response(usage, output=()):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-4o"}
    tools = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | tools | {"output": list(output), "usage": usage}


def web_search_call(action="search", status="completed"):
    return {"id": "ws_1", "type": "web_search_call", "status": status, "action": {"type": action}}


def anthropic_message(usage):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return head | {"content": [], "usage": usage}


def anthropic_events(usage):
    """The input comes first, and the output as running totals."""
    start = usage | {"output_tokens": 1, "server_tool_use": None}
    halfway = {"output_tokens": usage["output_tokens"] // 2}
    end = {key: usage.get(key) for key in ("output_tokens", "server_tool_use")} | {"input_tokens": None}
    return [
        {"type": "message_start", "message": anthropic_message(start)},
        {"type": "message_delta", "delta": {}, "usage": halfway},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": end},
        {"type": "message_stop"},
    ]
