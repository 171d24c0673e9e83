"""Which binaries are chosen. The programs here only tell their version, and nothing is downloaded."""

import logging

import pytest

from quota_ledger_api.embedded import EmbeddedError, machine, postgres_bin_dir, programs
from quota_ledger_api.embedded.redis import MAJOR_VERSIONS, RedisServer
from tests.support.servers import program


@pytest.fixture
def put_on_path(data_dir, monkeypatch):
    """Empties the machine of programs, and returns a way to add one."""
    data_dir.chmod(0o755)
    monkeypatch.setattr(programs, "OFF_PATH_FOLDERS", ())
    monkeypatch.setattr(machine, "default_data_dir", lambda: data_dir)
    monkeypatch.setenv("PATH", str(data_dir / "empty"))
    folders = []

    def put(name, version_line):
        folder = data_dir.resolve() / f"bin{len(folders)}"
        folder.mkdir()
        (folder / name).write_text(f"#!/bin/sh\necho '{version_line}'\n")
        for path in (folder, folder / name):
            path.chmod(0o755)
        folders.append(str(folder))
        monkeypatch.setenv("PATH", ":".join(folders))
        return folder

    return put


@pytest.fixture
def downloads(monkeypatch):
    specs = []

    def install(spec, prefix):
        specs.append(spec)
        prefix.mkdir()

    monkeypatch.setattr(programs, "_install", install)
    return specs


def made_by(data_dir, major):
    (data_dir / "postgres/data").mkdir(parents=True)
    (data_dir / "postgres/data/PG_VERSION").write_text(f"{major}\n")


def test_a_new_folder_takes_the_first_supported_postgres(data_dir, put_on_path):
    found = {major: put_on_path("postgres", f"postgres (PostgreSQL) {major}.1") for major in (14, 19, 15, 18)}

    assert postgres_bin_dir(data_dir) == found[15]


def test_a_folder_keeps_to_the_major_version_that_made_it(data_dir, put_on_path):
    found = {major: put_on_path("postgres", f"postgres (PostgreSQL) {major}.1") for major in (18, 16)}
    made_by(data_dir, 16)

    assert postgres_bin_dir(data_dir) == found[16]


def test_a_missing_version_is_downloaded_once_and_that_is_said(data_dir, put_on_path, downloads, caplog):
    caplog.set_level(logging.INFO, "quota_ledger.embedded")
    put_on_path("postgres", "postgres (PostgreSQL) 18.1")
    made_by(data_dir, 16)

    chosen = {postgres_bin_dir(data_dir) for _ in range(2)}

    assert chosen == {data_dir.resolve() / "programs/postgresql-16/bin"}
    assert downloads == ["postgresql=16"]
    assert "Downloading postgresql=16 from conda-forge" in caplog.text


def test_an_interrupted_download_is_done_again(data_dir, put_on_path, downloads):
    (data_dir / "programs/postgresql-18/bin").mkdir(parents=True)

    postgres_bin_dir(data_dir)

    assert downloads == ["postgresql=18"]


def test_a_failed_download_gives_the_cause_and_the_remedy(put_on_path):
    with pytest.raises(EmbeddedError, match=r"(?s)Could not install redis\[ from conda-forge: \S.*package m"):
        programs.from_conda_forge("redis[")


def test_a_folder_of_an_unsupported_version_is_refused(data_dir):
    made_by(data_dir, 14)

    with pytest.raises(EmbeddedError, match="made by PostgreSQL 14"):
        postgres_bin_dir(data_dir)


def test_valkey_stands_in_for_a_redis_that_is_too_old(put_on_path):
    put_on_path("redis-server", "Redis server v=6.2.14 sha=00000000:0")
    folder = put_on_path("valkey-server", "Valkey server v=8.1.0 sha=00000000:0")

    assert programs.find_server(RedisServer.process_names, MAJOR_VERSIONS, "") == folder / "valkey-server"


def test_a_program_that_cannot_be_run_is_passed_over(data_dir, put_on_path):
    (put_on_path("postgres", "postgres (PostgreSQL) 18.1") / "postgres").write_text("#!/no/such/loader\n")
    working = put_on_path("postgres", "postgres (PostgreSQL) 17.1")

    assert postgres_bin_dir(data_dir) == working


def test_a_test_that_lacks_a_program_fails_and_says_how_to_get_it(put_on_path):
    with pytest.raises(pytest.fail.Exception, match="apt-get install pgbouncer"):
        program.__wrapped__("pgbouncer")
