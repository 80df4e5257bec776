"""`hqnn ui`: MLflow's UI and Optuna's dashboard for an output folder."""

import argparse
import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from hqnn.errors import UserError
from hqnn.wording import without_secrets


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
    from hqnn.results.mlflow.server import mlflow_server
    from hqnn.results.mlflow.view import team_tracking_uri
    from hqnn.results.optuna.journal import open_journal
    from hqnn.results.optuna.view import rebuild
    from hqnn.results.study import study_folders
    from hqnn.results.views import refresh_views
    from hqnn.sweep.showing.boards import boards, run_tags

    with ExitStack() as stack:
        mlflow_port = stack.enter_context(servers.listen(options.mlflow_port, 5000, "--mlflow-port"))
        optuna_port = stack.enter_context(servers.listen(options.optuna_port, 8080, "--optuna-port"))
        print(f"Bringing the views of {output_dir} up to date", flush=True)
        for study_dir in study_folders(output_dir):
            refresh_views(study_dir, run_tags)

        mlflow, mlflow_address, port = None, servers.address(mlflow_port), mlflow_port.getsockname()[1]
        mlflow_port.close()  # MLflow's server opens the port itself
        if team := team_tracking_uri(output_dir):
            mlflow_address = f"{without_secrets(team)} (from MLFLOW_TRACKING_URI)"
        else:
            mlflow = stack.enter_context(mlflow_server(output_dir, port))
        stack.enter_context(
            servers.serving(servers.optuna_app(open_journal(rebuild(output_dir, boards))), optuna_port)
        )
        if mlflow:
            mlflow.wait_until_ready()

        # A shell starts background jobs with SIGINT ignored; both signals are to stop the servers.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(
                f"MLflow  {mlflow_address}\nOptuna  {servers.address(optuna_port)}\nCtrl-C stops both.",
                flush=True,
            )
            if mlflow:
                mlflow.watch()
            threading.Event().wait()
    return 0


def _output_dir(folder: Path) -> Path:
    from hqnn.results.study import study_folders

    if study_folders(folder):
        return folder.resolve()
    if (folder / "trials").is_dir():
        return folder.resolve().parent
    raise UserError(f"{folder} holds no study. Run a sweep first, or name its output_dir: hqnn ui FOLDER")
