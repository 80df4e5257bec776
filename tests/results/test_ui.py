import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest
from playwright.sync_api import expect

from hqnn.cli import main

HQNN = [sys.executable, "-m", "hqnn"]
SWEEP = "-m study=browsed model=linear data=moons data.samples=60 trainer.epochs=2 seed=0,1,2"


@contextmanager
def running_ui(folder):
    """Gives the process and its two addresses, and afterwards sees that its children are gone."""
    command = [*HQNN, "ui", folder.name, "--mlflow-port", "0", "--optuna-port", "0"]
    with psutil.Popen(command, cwd=folder.parent, stdout=subprocess.PIPE, text=True) as ui:
        try:
            mlflow, optuna = re.findall(r"http://\S+", "".join(ui.stdout.readline() for _ in range(4)))
            children = ui.children(recursive=True)
            yield ui, mlflow, optuna
        finally:
            if ui.poll() is None:
                ui.kill()
    assert children
    deadline = time.monotonic() + 30
    while (alive := list(filter(is_alive, children))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for child in alive:
        child.kill()
    assert not alive


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_both_servers_show_a_moved_sweep_and_stop_on_ctrl_c(tmp_path, page):
    subprocess.run([*HQNN, *SWEEP.split(), "hydra.sweeper.n_jobs=1"], cwd=tmp_path, check=True)
    moved = (tmp_path / "outputs").rename(tmp_path / "moved 100%")
    (moved / "optuna.log").unlink()
    trial_id = next((moved / "browsed" / "trials").iterdir()).name

    with running_ui(moved) as (ui, mlflow, optuna):
        expect.set_options(timeout=60_000)
        page.goto(mlflow)
        page.get_by_role("link", name="browsed").click()
        expect(page.get_by_role("link", name=re.compile("^linear-"))).to_have_count(3)
        run = page.get_by_role("link", name=f"linear-{trial_id[:8]}").get_attribute("href")
        page.goto(f"{mlflow}/{run}/artifacts/trial.json")
        expect(page.get_by_text(f'"{trial_id}"')).to_be_visible()

        page.goto(optuna)
        page.get_by_text("browsed").click()
        expect(page.get_by_text("Best Trial")).to_be_visible()
        assert len(page.request.get(f"{optuna}/api/studies/0").json()["trials"]) == 3

        ui.send_signal(signal.SIGINT)
        assert ui.wait(30) == 0


def test_the_servers_are_closed_to_the_outside_and_end_on_kill_9(study, add_trial, monkeypatch):
    def status(address, path, **headers):
        with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    add_trial(study, "a")
    monkeypatch.setenv("MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    with running_ui(study.parent) as (ui, mlflow, optuna):
        children = ui.children(recursive=True)
        assert {each.laddr.ip for p in (ui, *children) for each in p.net_connections()} == {"127.0.0.1"}
        assert {child.environ()["MLFLOW_DISABLE_TELEMETRY"] for child in children} == {"true"}
        for address, path in ((mlflow, "/"), (mlflow, "/health"), (optuna, "/api/studies")):
            names = ("localhost", "rebound.example", "10.rebound.example")
            assert [status(address, path, Host=name) for name in names] == [200, 403, 403]
        assert status(mlflow, "/ajax-api/3.0/mlflow/assistant/config") == 404
        assert status(mlflow, "/ajax-api/3.0/mlflow/gateway/endpoints/list") == 501
        ui.kill()


@pytest.mark.parametrize("problem", ["holds no study", "--optuna-port", "Cannot serve"])
def test_an_empty_folder_a_taken_port_or_a_damaged_store_gets_one_message(study, add_trial, capsys, problem):
    if problem != "holds no study":
        add_trial(study, "a")
        (study.parent / "mlflow.db").write_text("not a database" * 100)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1] if problem == "--optuna-port" else 0
        ports = ["--mlflow-port", "0", "--optuna-port", str(port)]
        assert main(["ui", str(study.parent), *ports]) == 2
    assert problem in capsys.readouterr().err
