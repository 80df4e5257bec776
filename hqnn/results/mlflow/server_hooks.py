"""gunicorn's configuration file for the `mlflow server` that `hqnn ui` starts."""

from pathlib import Path

READY_FILE = "ready"

threads = 8
timeout = 0
control_socket_disable = True

# On a first visit MLflow opens its assistant, and its pages for language-model traces, which show no runs.
_OPEN_ON_RUNS = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


def post_worker_init(worker: object) -> None:
    from flask import abort, request
    from mlflow.server import app

    from hqnn.results.servers import is_local_name

    index = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")

    @app.before_request
    def guard_and_greet() -> str | None:
        if not is_local_name(request.headers.get("Host")):  # MLflow itself allows any private address
            abort(403)
        return index.replace("</head>", f"{_OPEN_ON_RUNS}</head>") if request.path == "/" else None

    Path(READY_FILE).touch()
