"""The manual's Flask and Django examples, the second in a project as `startproject` makes it."""

import os
import subprocess
import sys

import pytest

from tests.support.gates import emptied
from tests.test_docs import ROOT, examples

FLASK_CLIENT = """
from app import app
print(*[app.test_client().get("/answer", headers={"X-API-Key": "secret"}).status_code for _ in range(2)])
"""
DJANGO_CLIENT = """
from django.contrib.auth.models import User
from django.test import Client
client = Client(headers={"Host": "localhost"})
client.force_login(User.objects.create(pk=7, username="ann"))
print(*[client.get("/answer").status_code for _ in range(2)])
"""


@pytest.mark.slow
def test_the_examples_work(ledger, database_url, redis_url, clock, tmp_path):
    blocks = {block["title"]: block["text"] for block in examples(ROOT / "docs/flask-and-django.md")}
    stores = {"DATABASE_URL": database_url, "REDIS_URL": emptied(redis_url)}
    environment = os.environ | stores
    python = sys.executable

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    run(python, "-m", "django", "startproject", "shop", ".")
    for name in ("quota.toml", "app.py", "quota.py", "views.py"):
        (tmp_path / name).write_text(blocks[name])
    with (tmp_path / "shop/settings.py").open("a") as settings:
        settings.write(blocks["settings.py"])
    with (tmp_path / "shop/urls.py").open("a") as urls:
        urls.write("import views\nurlpatterns += [path('answer', views.answer)]\n")
    ledger.apply_policy(tmp_path / "quota.toml")
    run(python, "manage.py", "migrate")

    assert run(python, "-c", FLASK_CLIENT) == "200 429"
    assert run(python, "manage.py", "shell", "--verbosity=0", "-c", DJANGO_CLIENT) == "200 429"
    assert [ledger.balance(account, "tokens").available for account in ("initech", "7")] == [3_800, 3_800]
