import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from hqnn.cli import main

HQNN = [sys.executable, "-m", "hqnn"]
SWEEP = "-m study=browsed model=linear data=moons data.samples=60 trainer.epochs=2 seed=0,1,2"


def test_both_servers_show_a_moved_sweep_and_stop_on_ctrl_c(tmp_path, page):
    subprocess.run([*HQNN, *SWEEP.split(), "hydra.sweeper.n_jobs=1"], cwd=tmp_path, check=True)
    moved = (tmp_path / "outputs").rename(tmp_path / "moved 100%")
    (moved / "optuna.log").unlink()
    trial_id = next((moved / "browsed" / "trials").iterdir()).name

    command = [*HQNN, "ui", moved.name, "--mlflow-port", "0", "--optuna-port", "0"]
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as ui:
        try:
            mlflow, optuna = re.findall(r"http://\S+", "".join(ui.stdout.readline() for _ in range(4)))
            assert {each.laddr.ip for each in ui.net_connections()} == {"127.0.0.1"}
            expect.set_options(timeout=60_000)

            page.goto(f"{mlflow}/#/experiments/1")
            expect(page.get_by_role("link", name=re.compile("^linear-"))).to_have_count(3)
            run = page.get_by_role("link", name=f"linear-{trial_id[:8]}").get_attribute("href")
            page.goto(f"{mlflow}/{run}/artifacts/trial.json")
            expect(page.get_by_text(f'"{trial_id}"')).to_be_visible()

            page.goto(optuna)
            page.get_by_text("browsed").click()
            expect(page.get_by_text("Best Trial")).to_be_visible()
            assert len(page.request.get(f"{optuna}/api/studies/0").json()["trials"]) == 3

            assert not ui.children()
            ui.send_signal(signal.SIGINT)
            assert ui.wait(30) == 0
        finally:
            if ui.poll() is None:
                ui.kill()


@pytest.mark.parametrize("problem", ["holds no study", "--optuna-port"])
def test_an_empty_folder_or_a_taken_port_gets_one_message(study, add_trial, capsys, problem):
    if problem != "holds no study":
        add_trial(study, "a")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = ["--mlflow-port", "0", "--optuna-port", str(taken.getsockname()[1])]
        assert main(["ui", str(study.parent), *ports]) == 2
    assert problem in capsys.readouterr().err
