"""The view writes Optuna's formats itself, so all is read back by Optuna's own storages and dashboard."""

import math
import shutil
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean

import optuna
import optuna_dashboard
import pytest
from optuna.storages import JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from werkzeug.test import Client

from hqnn.results import Study, TrialRecord
from hqnn.results.optuna.board import Board, Entry
from hqnn.results.optuna.journal import open_journal
from hqnn.results.optuna.view import OptunaView, rebuild

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

RELEASED = Path(__file__).with_name("released_optuna")
SCORE = {"val_accuracy": "maximize"}
BOTH = {"cost": "minimize", **SCORE}


def trial(n, circuit, score, state="complete", at=1e9, **params):
    return TrialRecord(
        f"t{n}",
        state,
        {},
        {"circuit": circuit, "seed": 0} | params,
        {"val_accuracy": score, "cost": n},
        [{"val_accuracy": score}],
        error="boom" if state == "failed" else None,
        started=at + n,
        finished=at + n + 1,
    )


TWO = [trial(0, "basic", 0.5), trial(1, "strong", 0.75)]
MORE = [*TWO, trial(2, "strong", 0.0, seed=1), trial(3, "tree", 0.25)]


def by_circuit(objectives=SCORE):
    """A board for each `data`, on which a trial has the mean of its circuit, and controls do not compete."""

    def boards(study):
        found = defaultdict(list)
        for record in study.trials:
            group = [t for t in study.trials if t.params["circuit"] == record.params["circuit"]]
            values = [mean(t.metrics[name] for t in group) for name in objectives]
            record = replace(record, epochs=[{"val_accuracy": record.metrics["val_accuracy"]}])
            entry = Entry(record, values, not record.is_control, "val_accuracy", {"error": record.error})
            found[record.params.get("data", "moons")].append(entry)
        return [Board(data, data, objectives, entries) for data, entries in found.items()]

    return boards


class Place:
    """A store, and a study folder that is shown in it."""

    def __init__(self, root, is_database):
        self.folder = root / "first"
        self.file = root / ("team.db" if is_database else "optuna.log")
        self.url = f"sqlite:///{self.file}" if is_database else None

    def show(self, records, objectives=SCORE, folder=None):
        (folder := folder or self.folder).mkdir(parents=True, exist_ok=True)
        assert OptunaView(Study(folder, records, [], []), by_circuit(objectives), self.url).sync() is None

    def storage(self):
        if self.url:
            return RDBStorage(self.url, skip_compatibility_check=True)
        return JournalStorage(JournalFileBackend(str(self.file)))

    def study(self, name="first"):
        return optuna.load_study(study_name=name, storage=self.storage())

    def dashboard(self):
        return Client(optuna_dashboard.wsgi(self.storage()))

    def pages(self):
        dashboard = self.dashboard()
        ids = {s["study_name"]: s["study_id"] for s in dashboard.get("/api/studies").json["study_summaries"]}
        return {name: dashboard.get(f"/api/studies/{n}").json | {"id": n} for name, n in ids.items()}

    def annotate(self, name="first"):
        page, dashboard = self.pages()[name], self.dashboard()
        notes = {"note": "on the study", f"{page['trials'][1]['trial_id']}/note": "on t1"}
        for path, body in notes.items():
            reply = dashboard.put(f"/api/studies/{page['id']}/{path}", json={"version": 1, "body": body})
            assert reply.status_code == 204
        self.study(name).set_user_attr("mine", 1)

    def notes(self, name="first"):
        page = self.pages()[name]
        found = {t["number"]: t["note"]["body"] for t in page["trials"] if t["note"]["body"]}
        return page["note"]["body"], found, self.study(name).user_attrs.get("mine")

    def ids(self, name="first"):
        page = self.pages()[name]
        names = [t.user_attrs.get("trial_id") for t in self.study(name).trials]
        return [page["id"], *((t["trial_id"], t["number"], names[t["number"]]) for t in page["trials"])]

    def values(self, name="first"):
        return [t.values for t in self.study(name).trials]

    def rename(self, old, new):
        reply = self.dashboard().post(f"/api/studies/{self.ids(old)[0]}/rename", json={"study_name": new})
        assert reply.status_code == 201


NOTES = ("on the study", {1: "on t1"}, 1)
MEANS = [[0.5], [0.375], [0.375], [0.25]]


@pytest.fixture(params=["journal", "database"])
def place(request, tmp_path):
    return Place(tmp_path, request.param == "database")


@pytest.fixture
def journal(tmp_path):
    return Place(tmp_path, False)


@pytest.fixture
def team(tmp_path):
    return Place(tmp_path, True)


def optimize(study, count):
    study.optimize(lambda t: t.suggest_float("x", 0, 1), n_trials=count)


def test_trials_change_in_place_and_keep_their_notes(place):
    place.show(TWO)
    place.annotate()
    ids = place.ids()
    assert place.study().best_trial.number == 1
    place.show(MORE)
    study = place.study()
    assert (place.ids()[:3], place.notes(), place.values()) == (ids, NOTES, MEANS)
    assert study.best_params == {"circuit": "basic", "seed": 0}
    assert {t.distributions["circuit"].choices for t in study.trials} == {("basic", "strong", "tree")}
    assert [t.intermediate_values for t in study.trials] == [{1: 0.5}, {1: 0.75}, {1: 0.0}, {1: 0.25}]
    assert [t.datetime_complete.timestamp() for t in study.trials] == [t.finished for t in MORE]

    before = place.file.read_bytes(), place.file.stat().st_mtime_ns
    place.show(MORE)
    assert (place.file.read_bytes(), place.file.stat().st_mtime_ns) == before


def test_a_retrained_trial_keeps_its_number_and_a_removed_one_its_note(place):
    place.show([TWO[0], trial(1, "strong", math.nan, "failed")])
    place.annotate()
    assert place.study().trials[1].user_attrs["error"] == "boom"
    place.show([TWO[0], trial(1, "strong", 0.75, at=2e9)])
    assert place.study().best_trial.user_attrs == {"trial_id": "t1", "finished": 2e9 + 2}
    place.show([TWO[0], trial(2, "tree", 0.25)])
    assert (place.study().best_trial.number, place.notes()) == (0, NOTES)
    assert place.study().trials[1].params == {"circuit": "strong"}
    before = place.file.read_bytes()
    place.show([TWO[0], trial(2, "tree", 0.25)])
    assert place.file.read_bytes() == before
    place.rename("first", "renamed")


def test_objectives_change_in_place(place, tmp_path):
    place.show(TWO)
    place.annotate()
    (tmp_path / "plot.png").write_text("plot")
    store = optuna.artifacts.FileSystemArtifactStore(tmp_path)
    optuna.artifacts.upload_artifact(
        artifact_store=store, file_path=str(tmp_path / "plot.png"), study_or_trial=place.study()
    )
    ids = place.ids()
    place.show(TWO, BOTH)
    study = place.study()
    assert (place.ids(), place.notes(), place.values()) == (ids, NOTES, [[0, 0.5], [1, 0.75]])
    assert (study.metric_names, [d.name for d in study.directions]) == (list(BOTH), ["MINIMIZE", "MAXIMIZE"])
    assert [each.filename for each in optuna.artifacts.get_all_artifact_meta(study)] == ["plot.png"]


@pytest.mark.parametrize("objectives", [SCORE, BOTH])
def test_a_trial_that_does_not_compete_is_shown_but_never_best(place, objectives):
    place.show([trial(0, "frozen", 1.0, control="frozen"), TWO[1]], objectives)
    assert place.values()[0][-1] == 1.0
    assert [t.number for t in place.study().best_trials] == [1]
    assert [t["number"] for t in place.pages()["first"]["best_trials"]] == [1]


def test_a_foreign_study_of_the_same_name_is_left_alone(place):
    optimize(foreign := optuna.create_study(study_name="first", storage=place.storage()), 3)
    trials = foreign.trials
    place.show(TWO)
    place.show(MORE)
    assert (place.study().trials, place.study().user_attrs) == (trials, {})
    assert (list(place.pages()), place.values("first (moons)")) == (["first", "first (moons)"], MEANS)


def test_foreign_trials_in_our_study_are_left_alone(place):
    place.show(TWO)
    optimize(place.study(), 1)
    place.study().ask()
    foreign = place.study().trials[2:]
    place.show(MORE)
    assert place.study().trials[2:4] == foreign
    assert [t.number for t in place.study().trials] == list(range(6))
    before = place.study().trials
    place.show(MORE, BOTH)
    assert place.study().trials == before
    assert len(place.study("first (moons)").directions) == 2


def test_a_renamed_study_is_followed_and_a_deleted_one_made_again(place):
    place.show(TWO)
    place.annotate()
    place.rename("first", "my name")
    place.show(MORE)
    assert (list(place.pages()), place.notes("my name"), place.values("my name")) == (
        ["my name"],
        NOTES,
        MEANS,
    )
    assert place.study("my name").metric_names == list(SCORE)
    optuna.delete_study(study_name="my name", storage=place.storage())
    place.show(MORE)
    assert place.values() == MEANS


def test_each_board_has_a_study_and_a_new_key_takes_over(place):
    place.show([*TWO, trial(2, "tree", 0.25, data="iris")])
    place.annotate()
    place.show([trial(0, "basic", 0.5, data="edited"), trial(1, "strong", 1.0, data="edited")])
    assert list(place.pages()) == ["first", "first (iris)"]
    assert (place.notes(), place.values(), place.values("first (iris)")) == (NOTES, [[0.5], [1.0]], [[0.25]])


def test_a_copied_folder_has_its_own_study(place):
    place.show(TWO)
    place.show(MORE, folder=place.folder.with_name("copy"))
    assert (place.values(), place.values("copy")) == ([[0.5], [0.75]], MEANS)


def test_colleagues_share_a_database_and_a_moved_folder_is_known(team, tmp_path):
    team.show(TWO)
    team.annotate()
    team.show(MORE, folder=tmp_path / "copy/first")
    shutil.rmtree(team.folder)  # as if on another machine
    same_command = [trial(0, "basic", 0.1, at=2e9), trial(1, "strong", 0.2, at=2e9)]
    team.show(same_command, folder=tmp_path / "colleague/first")
    assert team.values() == [[0.5], [0.75]]
    team.show(MORE, folder=tmp_path / "moved/first")
    assert list(team.pages()) == ["first", "first (moons)", "first (moons) 2"]
    assert (team.notes(), team.values(), team.values("first (moons) 2")) == (NOTES, MEANS, [[0.1], [0.2]])


def test_an_untested_schema_is_not_written(team):
    team.show(TWO)
    with closing(sqlite3.connect(team.file)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'v3.0.0.d'")
    before = team.file.read_bytes()
    assert OptunaView(Study(team.folder, MORE, [], []), by_circuit(), team.url).sync()
    assert team.file.read_bytes() == before


@pytest.mark.parametrize("name", ["first", "renamed"])
def test_stores_of_the_first_release_open_whole(place, name):
    if place.url:
        with closing(sqlite3.connect(place.file)) as database:
            database.executescript((RELEASED / "database.sql").read_text())
    else:
        shutil.copy(RELEASED / "journal.jsonl", place.file)
    if name != "first":
        place.rename("first", name)
    ids = place.ids(name)
    place.show(MORE)
    assert list(place.pages()) == [name]
    assert (place.ids(name)[:3], place.notes(name), place.values(name)) == (ids, NOTES, MEANS)


def test_an_open_journal_follows_changes_and_takes_notes(journal):
    journal.show(TWO)
    study = optuna.load_study(study_name="first", storage=open_journal(journal.file))
    journal.show(MORE[:3])
    journal.show(MORE)
    assert [t.values for t in study.trials] == MEANS
    optuna_dashboard.save_note(study, "later")
    journal.show(MORE, BOTH)
    assert (journal.notes()[0], len(study.trials[0].values)) == ("later", 2)


def test_optunas_own_writer_goes_on_while_trials_change(journal):
    journal.show(MORE)
    foreign = optuna.create_study(study_name="other", storage=journal.storage())
    writer = threading.Thread(target=optimize, args=(foreign, 30))
    writer.start()
    for n in range(30):
        journal.show([*MORE, trial(4, "basic", n / 31)])
    writer.join()
    assert [t.state.name for t in journal.study("other").trials] == ["COMPLETE"] * 30
    assert journal.study("other").trials == foreign.trials


def test_a_lock_left_by_a_killed_sweep_is_not_waited_for(journal, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0)  # so that it never grows old
    journal.file.with_name("optuna.log.lock").touch(0o400)
    journal.show(TWO)
    assert len(journal.values()) == 2


DAMAGE = {
    "cut": lambda line: line[: len(line.rstrip()) // 2] + b"\n",
    "zeroed": lambda line: bytes(len(line) - 1) + b"\n",
    "joined": lambda line: bytes(len(line)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_line_loses_no_note_but_its_own(journal, damage):
    journal.show(TWO)
    optimize(optuna.create_study(study_name="other", storage=journal.storage()), 2)
    journal.show(MORE)
    journal.annotate()
    ids, foreign, whole = journal.ids(), journal.study("other").trials, journal.file.read_bytes()
    lines = whole.splitlines(keepends=True)
    for n, line in enumerate(lines[:-1]):
        damaged = b"".join([*lines[:n], DAMAGE[damage](line), *lines[n + 1 :]])
        journal.file.write_bytes(damaged)
        journal.show(MORE)
        assert (journal.ids(), journal.values()) == (ids, MEANS), n
        assert journal.notes() == NOTES or b"dashboard:" in line, n
        assert b'"worker_id":"hqnn"' not in line or journal.study("other").trials == foreign, n
        assert journal.file.with_name(f"optuna.log.damaged{n or ''}").read_bytes() == damaged


def test_a_long_note_with_a_damaged_part_keeps_the_rest(journal):
    journal.show(TWO)
    optuna_dashboard.save_note(journal.study(), "a" * 2045 + "rest")
    journal.file.write_bytes(journal.file.read_bytes().replace(b"a" * 2045, bytes(2045)))
    study = optuna.load_study(study_name="first", storage=open_journal(journal.file))
    assert optuna_dashboard.get_note(study) == "rest"


def test_a_sweep_is_followed_at_a_pace_and_caught_up_at_the_end(journal):
    journal.folder.mkdir()
    sizes, shown = [], threading.Event()

    def boards(study):
        sizes.append(len(study.trials))
        shown.set()
        return by_circuit()(study)

    with OptunaView(Study(journal.folder, [], [], []), boards) as view:
        shown.wait()
        shown.clear()
        view.add(TWO[0])
        assert shown.wait(60)
        for n in range(1, 100):
            view.add(trial(n, "basic", 0.5))
    assert len(sizes) < 10
    assert len(journal.values()) == 100


def test_rebuild_shows_every_study(tmp_path, add_trial):
    for name in ("first", "second"):
        add_trial(tmp_path / name, "t0")
    storage = open_journal(rebuild(tmp_path, by_circuit()))
    assert {s.study_name: s.n_trials for s in optuna.get_all_study_summaries(storage)} == {
        "first": 1,
        "second": 1,
    }
