"""The real LiteLLM proxy, set up as the manual says, in a new environment with the wheel."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.installs import install_the_wheel
from tests.support.servers import free_port, is_listening, wait_until
from tests.test_docs import ROOT, examples

VERSION = "1.108.22"
FILES = {block["title"]: block["text"] for block in examples(ROOT / "docs/litellm.md")}
BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")

# `broken` is sent to the second upstream.
MORE_CONFIG = """\
  - {{ model_name: broken, litellm_params: {{ model: openai/gpt-4o, api_base: "{broken_url}" }} }}
  - {{ model_name: unpriced, litellm_params: {{ model: openai/gpt-4o }} }}
  - {{ model_name: claude, litellm_params: {{ model: anthropic/claude-sonnet-4-5 }} }}
router_settings: {{ num_retries: 0, disable_cooldowns: true }}
general_settings: {{ custom_auth: keys.read, master_key: sk-a-master-key-that-no-test-uses }}
"""
# LiteLLM's own keys need a database of its own.
KEYS = """
from litellm.proxy._types import UserAPIKeyAuth

async def read(request, api_key):
    team, user = api_key.removeprefix("sk-").split(":")
    return UserAPIKeyAuth(api_key=api_key, team_id=team or None, user_id=user or None)
"""
STAY_ON_THIS_MACHINE = """
import asyncio, sys, uvloop

uvloop.new_event_loop = asyncio.SelectorEventLoop  # uvloop's own look-ups are not audited

def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "::1", "localhost", None):
        print(host, file=open("other-hosts", "a"), flush=True)
        raise OSError(f"{host} is not this machine")

sys.addaudithook(refuse_other_hosts)
"""


def install(folder):
    return install_the_wheel(folder, "litellm", f"litellm=={VERSION}") / "litellm"


@contextmanager
def running_proxy(program, folder, database_url, upstream_url, broken_url):
    files = FILES | {"keys.py": KEYS, "sitecustomize.py": STAY_ON_THIS_MACHINE, "other-hosts": ""}
    files["config.yaml"] += MORE_CONFIG.format(broken_url=broken_url)
    for name, text in files.items():
        (folder / name).write_text(text)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PYTHONPATH": str(folder),
        "LITELLM_MODE": "PRODUCTION",  # reads no .env file
        "QUOTA_LEDGER_DATABASE_URL": database_url,
        "OPENAI_API_BASE": upstream_url,
        "OPENAI_API_KEY": "unused",
        "ANTHROPIC_API_BASE": upstream_url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "unused",
        **{f"LITELLM_LOCAL_{name}": "True" for name in BUNDLED},
    }
    port, log = free_port(), folder / "proxy.log"
    command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as proxy,
    ):
        try:
            wait_until(lambda: is_listening(port) or proxy.poll() is not None, seconds=300)
            assert proxy.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            proxy.kill()
    assert (folder / "other-hosts").read_text() == ""
