"""`hqnn ui`: MLflow's UI and Optuna's dashboard for an output folder."""

import argparse
import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from hqnn.errors import UserError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hqnn ui", description="Browse results in MLflow and the Optuna dashboard, on this machine only."
    )
    parser.add_argument("folder", nargs="?", default="outputs", help="the output_dir (default: outputs)")
    parser.add_argument("--mlflow-port", type=int, help="default: 5000, or any free port if that is taken")
    parser.add_argument("--optuna-port", type=int, help="default: 8080, or any free port if that is taken")
    options = parser.parse_args(argv)
    output_dir = _output_dir(Path(options.folder.removeprefix("output_dir=")))

    from hqnn.results import servers
    from hqnn.results.mlflow.view import open_store, team_tracking_uri
    from hqnn.results.optuna.journal import open_journal
    from hqnn.results.optuna.view import rebuild
    from hqnn.results.study import study_folders
    from hqnn.results.views import refresh_views
    from hqnn.sweep.boards import boards

    with ExitStack() as stack:
        mlflow_port = stack.enter_context(servers.listen(options.mlflow_port, 5000, "--mlflow-port"))
        optuna_port = stack.enter_context(servers.listen(options.optuna_port, 8080, "--optuna-port"))
        print(f"Bringing the views of {output_dir} up to date", flush=True)
        for study_dir in study_folders(output_dir):
            refresh_views(study_dir)
        stack.enter_context(
            servers.serving(servers.optuna_app(open_journal(rebuild(output_dir, boards))), optuna_port)
        )
        if team_tracking_uri():
            mlflow_address = f"{open_store(output_dir).address} (from MLFLOW_TRACKING_URI)"
        else:
            stack.enter_context(servers.serving(servers.mlflow_app(output_dir), mlflow_port))
            mlflow_address = servers.address(mlflow_port)

        # A shell starts background jobs with SIGINT ignored; both signals are to stop the servers.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(
                f"MLflow  {mlflow_address}\nOptuna  {servers.address(optuna_port)}\nCtrl-C stops both.",
                flush=True,
            )
            threading.Event().wait()
    return 0


def _output_dir(folder: Path) -> Path:
    from hqnn.results.study import study_folders

    if study_folders(folder):
        return folder.resolve()
    if (folder / "trials").is_dir():
        return folder.resolve().parent
    raise UserError(f"{folder} holds no study. Run a sweep first, or name its output_dir: hqnn ui FOLDER")
