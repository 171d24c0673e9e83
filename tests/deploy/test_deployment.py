"""The deployment files, as far as they run with no Docker engine and no systemd. Needs a package index.

Their own commands run here, with the absolute paths moved under a temporary root.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import redis
from psycopg import sql
from sqlalchemy import make_url

from tests.support.programs import program
from tests.support.servers import free_port, is_listening, throw_away_data_dir, wait_until
from tests.support.services import ADMIN_KEY, Server, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/deployment.md").read_text()


def instructions(name):
    """The arguments of each of the Dockerfile's instructions of this name."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.+)", text, re.MULTILINE)


def moved(text, root):
    return re.sub(r"(?<![\w./-])(/opt/|/etc/|/var/lib|/backups)", rf"{root}\1", text)


def run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def root():
    """Has /opt/quota-ledger as the Dockerfile builds it, and none of the sources."""
    with tempfile.TemporaryDirectory() as name:
        root, source = Path(name), Path(name, "src")
        root.chmod(0o711)
        source.mkdir()
        let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
        for *paths, target in (each.split() for each in instructions("COPY") if "--from" not in each):
            assert set(paths) <= set(let_in)
            run(["cp", "-R", *paths, source / target], cwd=ROOT)
        (install,) = (each for each in instructions("RUN") if "pip install" in each)
        # The image's Python is the tests' own. Compiling would only cost time.
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PIP_COMPILE": "false"}
        run(moved(install, root), shell=True, cwd=source, env=os.environ | variables)
        shutil.rmtree(source)
        yield root


def image_environment(root):
    pairs = (pair.split("=", 1) for each in instructions("ENV") for pair in moved(each, root).split())
    return {name: value.replace("$PATH", os.defpath) for name, value in pairs}


def in_image(arguments, root):
    return [*json.loads(*instructions("ENTRYPOINT")), *(moved(each, root) for each in arguments)]


@contextmanager
def started(command, variables):
    """On a free local port. It must stop cleanly at SIGTERM."""
    with tempfile.NamedTemporaryFile() as log:
        command = [*command, "--host", "127.0.0.1", "--port", "0"]
        process = subprocess.Popen(command, env=variables, cwd="/", stdout=log, stderr=log)
        try:
            server = Server(process, Path(log.name))
            with closing(server.client):
                yield server
        finally:
            process.terminate()
            process.wait()
        assert process.returncode == 0, server.output


def charge(server, key):
    headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": "first"}
    body = {"resource": "credits", "amount": 1}
    return server.client.post("/v1/accounts/acme/charges", headers=headers, json=body)


def check_the_image(root, postgres):
    settings = {"QUOTA_LEDGER_DATABASE_URL": postgres.url, "QUOTA_LEDGER_ADMIN_KEY": ADMIN_KEY}
    variables = image_environment(root) | settings
    with started(in_image(json.loads(*instructions("CMD")), root), variables) as server:
        (port,) = instructions("EXPOSE")
        check = instructions("HEALTHCHECK")[0].partition("CMD")[2]
        check = json.loads(check.replace(f"http://127.0.0.1:{port}", server.url))

        assert [server.client.get(path).status_code for path in ("/docs/swagger-ui.css", "/v1/plans")] == [
            200
        ] * 2
        wait_until(lambda: subprocess.run(check, env=variables).returncode == 0, seconds=60)
        postgres.stop()
        assert "503" in subprocess.run(check, env=variables, capture_output=True, text=True).stderr
        postgres.start()


@pytest.fixture
def compose_folder(tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path / "deploy"


def compose_config(folder):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


@pytest.fixture
def compose(compose_folder):
    run(re.search(r"```sh\n(.+?)```", MANUAL, re.DOTALL)[1], shell=True, cwd=compose_folder)
    result = compose_config(compose_folder)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.mark.parametrize("given", ["POSTGRES_PASSWORD", "QUOTA_LEDGER_ADMIN_KEY"])
def test_compose_has_no_default_for_a_secret(compose_folder, given):
    (compose_folder / ".env").write_text(f"{given}={ADMIN_KEY}\n")

    result = compose_config(compose_folder)

    assert (result.returncode != 0, "in .env" in result.stderr) == (True, True)


def test_compose_agrees_with_the_image_and_publishes_only_the_service_locally(compose):
    services = compose["services"]
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    ((published,),) = ports.values()

    assert (list(ports), published["host_ip"]) == (["ledger"], "127.0.0.1")
    assert [str(published["target"])] == instructions("EXPOSE")
    assert services["ledger"]["command"][:3] == json.loads(*instructions("CMD"))
    assert [f"POSTGRES_MAJOR={services['postgres']['image'].partition(':')[2]}"] == instructions("ARG")


def set_up_as_its_image_would(postgres, service):
    given = service["environment"]
    user, database = (sql.Identifier(given[name]) for name in ("POSTGRES_USER", "POSTGRES_DB"))
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(sql.SQL("CREATE USER {} PASSWORD {}").format(user, given["POSTGRES_PASSWORD"]))
        connection.execute(sql.SQL("CREATE DATABASE {} OWNER {}").format(database, user))
        for setting in service["command"][2::2]:
            connection.execute("ALTER SYSTEM SET {} = '{}'".format(*setting.split("=")))
    postgres.stop()
    (postgres.data_dir / "postgres/data/pg_hba.conf").write_text("local all all scram-sha-256\n")
    postgres.start()


@contextmanager
def redis_of(service, folder):
    port, (name, *arguments) = free_port(), service["command"]
    command = [program(name), *arguments, "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.terminate()


def check_compose(root, compose, postgres):
    services = compose["services"]
    ledger, settings = services["ledger"], services["ledger"]["environment"]
    database_url, key = make_url(settings["QUOTA_LEDGER_DATABASE_URL"]), settings["QUOTA_LEDGER_ADMIN_KEY"]
    assert (database_url.host, settings["QUOTA_LEDGER_REDIS_URL"]) == ("postgres", "redis://redis")
    set_up_as_its_image_would(postgres, services["postgres"])
    for config in ledger["configs"]:
        run(["install", "-D", compose["configs"][config["source"]]["file"], moved(config["target"], root)])
    for volume in ledger["volumes"]:
        Path(moved(volume["target"], root)).mkdir()

    with redis_of(services["redis"], root) as redis_url, redis.from_url(redis_url) as redis_client:
        here = make_url(postgres.url).set(username=database_url.username, database=database_url.database)
        stores = {"QUOTA_LEDGER_DATABASE_URL": str(here), "QUOTA_LEDGER_REDIS_URL": redis_url}
        variables = image_environment(root) | settings | stores
        with started(in_image(ledger["command"], root), variables) as server:
            assert charge(server, key).status_code == 201
            backup = re.search(r"exec ledger quota-ledger (backup .+?)`", MANUAL)[1]
            run(in_image(backup.split(), root), env=variables)
            assert (key in server.output, settings["PGPASSWORD"] in server.output) == (False, False)
        assert redis_client.config_get("save") == {"save": ""}
        run(in_image(re.search(r"run --rm ledger (restore .+?)`", MANUAL)[1].split(), root), env=variables)
        assert "Accounts: 1." in run(in_image(["audit"], root), env=variables)


def check_the_unit(root):
    unit = root / "quota-ledger.service"
    unit.write_text(moved((ROOT / "deploy" / unit.name).read_text(), root))
    keys = dict(re.findall(r"^(\w+)=(.*)", unit.read_text(), re.MULTILINE))
    start, reload = (shlex.split(keys[name]) for name in ("ExecStart", "ExecReload"))
    policy, state = Path(reload[-1]), root / "var/lib" / keys["StateDirectory"]
    run(["install", "-D", ROOT / "examples/quota.toml", policy])
    assert keys["EnvironmentFile"] in moved(MANUAL, root)

    # It only warns of a key that it does not know.
    assert unit.name not in run([program("systemd-analyze"), "verify", unit])

    variables = environment(admin_key=ADMIN_KEY) | dict([keys["Environment"].split("=")])
    with throw_away_data_dir() as folder:
        state.parent.mkdir(parents=True)
        state.symlink_to(folder)
        # Root's default folder is fixed. Anyone else's is the unit's own.
        as_its_user = ["--data-dir", state] if os.geteuid() == 0 else []
        with started([*start, *as_its_user], variables) as server:
            assert charge(server, ADMIN_KEY).status_code == 201
            policy.write_text(policy.read_text() + "\n[plans.added]\n")
            assert "Version 2 is in force" in run([*reload, *as_its_user], env=variables)
        assert (state / "postgres/data/PG_VERSION").exists()
        assert not (state / "postgres/data/postmaster.pid").exists()
    default_folder = "import platformdirs; print(platformdirs.user_data_path('quota-ledger'))"
    assert run([sys.executable, "-c", default_folder], env=variables).strip() == str(state)


def test_the_image_compose_and_the_unit_each_serve(root, compose, own_postgres):
    """One test, so that parallel workers do not each install."""
    check_the_image(root, own_postgres)
    check_compose(root, compose, own_postgres)
    check_the_unit(root)
