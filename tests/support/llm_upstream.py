"""A local stand-in for OpenAI's chat API."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.llm_answers import CHAT_USAGE, chat_chunks, chat_completion


class Upstream(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()

    def reset(self):
        self.requests = []
        self.script = None
        """Another API's answer to give instead, or a list of its stream's events."""
        self.may_begin = threading.Event()
        self.may_begin.set()
        self.words, self.usage = ["Hel", "lo\u2028", "!"], CHAT_USAGE
        self.refusal = None
        """A status and a message to answer with instead."""
        self.breaks_off_after = None
        self.may_go_on = threading.Event()
        """While it is clear, a stream waits after its first chunk, and a whole answer before it."""
        self.may_go_on.set()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        upstream, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        upstream.requests.append(body | {"authorization": self.headers["Authorization"]})
        upstream.may_begin.wait(60)
        if upstream.refusal:
            status, message = upstream.refusal
            self.answer(status, "application/json", [json.dumps({"error": {"message": message}})])
        elif isinstance(upstream.script, dict):
            self.answer(200, "application/json", [json.dumps(upstream.script)])
        elif upstream.script:
            events = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in upstream.script]
            self.answer(200, "text/event-stream", events)
        elif not body.get("stream"):
            upstream.may_go_on.wait(60)
            whole = chat_completion(upstream.usage, "".join(upstream.words))
            self.answer(200, "application/json", [json.dumps(whole)])
        else:
            chunks = chat_chunks(upstream.words, upstream.usage)
            if not body.get("stream_options", {}).get("include_usage"):
                chunks.pop()
            lines = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
            self.answer(200, "text/event-stream", [f"data: {line}\n\n" for line in lines])

    def answer(self, status, content_type, pieces):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len("".join(pieces).encode())))
        self.end_headers()
        with suppress(ConnectionError):
            for piece in pieces[: self.server.breaks_off_after]:
                self.wfile.write(piece.encode())
                self.server.may_go_on.wait(60)

    def log_message(self, *_):
        pass


@contextmanager
def running_upstream():
    with Upstream() as upstream:
        threading.Thread(target=upstream.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield upstream
        finally:
            upstream.may_go_on.set()
            upstream.shutdown()
