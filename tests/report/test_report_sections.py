import re
import shutil
from dataclasses import replace

import pytest
from scipy import stats

import hqnn
from hqnn.analysis import read_design
from hqnn.cli import main
from hqnn.report.blocks import Chart, Section, Table
from hqnn.report.ensemble_charts import device_chart
from hqnn.report.page import build_report
from hqnn.results import Launch, TrialRecord, record_launch, trial_dir, write_trial

SEEDS = {"seed": [0, 1, 2]}


def section_of(design, title):
    return next((each for each in build_report(design)[0] if each.title == title), Section(title, []))


def words(section):
    return " ".join(
        b if isinstance(b, str) else getattr(b, "text", None) or b.caption for b in section.blocks
    )


def table(section, name):
    (found,) = [block for block in section.blocks if isinstance(block, Table) and block.name == name]
    return found.rows


def test_each_control_gets_its_verdict_and_none_is_recommended(design_of, synthetic):
    cells = synthetic.grid({"qubits": [4, 9], "control": ["none", "frozen"]} | SEEDS)
    cells += synthetic.grid(
        {"model": ["linear", "svm"]} | SEEDS, {"data": "mnist", "data.seed": 0, "control": "tuned"}
    )
    # The frozen circuit at 4 qubits is excellent, but it is the control of another configuration.
    chances = {
        (4, "none"): 0.5,
        (9, "none"): 0.75,
        (4, "frozen"): 1,
        (9, "frozen"): 0.3,
        "linear": 0.75,
        "svm": 1,
    }
    design = design_of(
        cells, lambda c: chances.get(c["model"]) or chances[c["qubits"], c["control"]], samples=400
    )
    section = section_of(design, "Answer")
    assert "recommends qubits=9" in words(section) and "It is behind svm;" in words(section)
    verdicts = {row["control"]: row["verdict"] for row in table(section, "controls")}
    assert verdicts == {
        "the frozen circuit": "ahead",
        "linear": "undecided",
        "svm": "behind",
        "the constant baseline": "ahead",
    }
    chart = next(b for b in section_of(design, "Each swept key").blocks if hasattr(b, "figure"))
    assert [text.get_text() for text in chart.figure.legends[-1].get_texts()][:3] == [
        "frozen",
        "linear",
        "svm",
    ]
    rows = table(section, "controls")[:3]
    for axes, scores in zip(
        chart.figure.axes,
        ([row["val_accuracy"] for row in rows], [row["test_accuracy"].estimate for row in rows]),
        strict=False,
    ):
        assert [line.get_ydata()[0] for line in axes.lines[1:4]] == pytest.approx(scores)


def test_one_lucky_seed_does_not_win_an_unfinished_study(design_of, synthetic):
    cells = synthetic.grid({"qubits": [4, 9]} | SEEDS) + synthetic.grid({"qubits": [16]})
    text = words(
        section_of(design_of(cells, lambda cell: {4: 0.5, 9: 0.8, 16: 1.0}[cell["qubits"]]), "Answer")
    )
    assert "recommends qubits=9" in text and "fewer repeats than the rest: 1 configuration" in text


def test_seeds_on_one_split_are_not_counted_as_independent_of_it(design_of):
    """Two splits that disagree wholly: ten seeds on each must not pin the accuracy down."""
    design = design_of({"data.seed": [0, 1], "seed": range(10)}, lambda cell: cell["data.seed"])
    text = words(section_of(design, "Answer"))
    assert "0.2% to 99.8%" in text and "2 splits and 10 seeds" in text


def test_each_data_set_has_its_own_answer(design_of):
    axes = {"data": ["iris", "wine"], "qubits": [4, 9]}
    design = design_of(axes, lambda cell: 0.9 if (cell["data"] == "iris") == (cell["qubits"] == 4) else 0.4)
    text = words(section_of(design, "Answer"))
    assert re.search("data=iris, .*? qubits=4 .*data=wine, .*? qubits=9 ", text)


def test_keys_that_follow_from_others_are_not_factors(design_of, synthetic):
    cells = synthetic.grid({"circuit": ["basic", "strong"], "layers": [1, 2]} | SEEDS)
    design = design_of([c | {"circuit.topology": c["circuit"] * 2, "circuit.seed": c["seed"]} for c in cells])
    assert design.problems[0].factors == ["circuit", "layers"]


def test_null_is_a_value_where_it_was_swept_and_not_where_a_key_does_not_apply(design_of, synthetic):
    cells = synthetic.grid({"circuit": ["basic"]}) + synthetic.grid({"circuit.seed": [42]})
    cells += [cell | {"data.pca": 16} for cell in cells]
    design = design_of(cells, lambda cell: 0.3 if "data.pca" in cell else 1.0)
    assert design.problems[0].factors == ["circuit", "data.pca"]
    assert "data.pca=null" in words(section_of(design, "Answer"))


def test_missing_cells_do_not_pass_for_an_effect(design_of, synthetic):
    """Only depth matters, but the deep cells have not run at 9 qubits."""
    cells = synthetic.grid({"qubits": [4, 9], "layers": [1, 2]} | SEEDS)
    cells = [cell for cell in cells if (cell["qubits"], cell["layers"]) != (9, 2)]
    section = section_of(design_of(cells, lambda cell: 1.0 if cell["layers"] == 1 else 0.3), "Each swept key")
    assert [row["val_accuracy"].estimate for row in table(section, "by_qubits")] == [1.0, 1.0]
    assert table(section, "gap_qubits")[0]["verdict"] == "undecided"
    assert table(section, "gap_layers")[0]["verdict"] == "ahead"
    assert "6 of 9 trials" in words(section)


def test_a_samplers_trials_are_never_averaged_even_if_they_fill_a_grid(design_of):
    design = design_of({"qubits": [4, 9], "layers": [1, 2]}, sampler="tpe")
    section = section_of(design, "Each swept key")
    assert "tpe" in words(section) and not any(isinstance(block, Table) for block in section.blocks)
    assert "too few" in words(section_of(design, "What matters"))


def test_the_keys_that_matter_are_told_from_those_that_do_not(design_of):
    axes = {"circuit": ["basic", "random"], "qubits": [4, 9, 16], "shots": [100, "exact"]} | SEEDS
    design = design_of(axes, lambda cell: 0.5 if (cell["circuit"], cell["qubits"]) == ("basic", 16) else 0.9)
    rows = table(section_of(design, "What matters"), "importance")
    assert {row["term"] for row in rows if row["verdict"] == "matters"} == {
        "circuit",
        "qubits",
        "circuit × qubits",
    }


def test_noisy_trials_are_paired_with_their_ideal_twins(design_of, synthetic):
    cells = synthetic.grid({"backend": ["native", "lima"]} | SEEDS)
    cells += synthetic.grid({"backend": ["native"], "qubits": [9]} | SEEDS)
    design = design_of(cells, lambda cell: 0.0 if cell["backend"] == "lima" else 4 / cell["qubits"])
    (row,) = table(section_of(design, "Ideal against noisy"), "noise")
    assert (row["device"], row["pairs"], row["change"].estimate, row["verdict"]) == (
        "lima",
        3,
        -1.0,
        "behind",
    )


def test_a_rate_is_drawn_from_the_settings_that_met_all_its_values(design_of, synthetic):
    cells = synthetic.grid({"backend": ["noisy"], "backend.damping": [0.0, 0.1, 0.5]} | SEEDS)
    cells += synthetic.grid({"backend": ["noisy"], "backend.damping": [0.5], "qubits": [9]} | SEEDS)
    design = design_of(cells, lambda cell: float(cell["backend.damping"] < 0.5 or cell["qubits"] == 9))
    section = section_of(design, "Against the error rates")
    assert [block.name for block in section.blocks if isinstance(block, Chart)] == ["rate_damping"]
    found = [
        (row["backend.damping"], row["test_accuracy"].estimate, row.get("verdict"))
        for row in table(section, "rate_damping")
    ]
    assert found[0] == (0.0, 1.0, None) and found[2] == (0.5, 0.0, "behind")


def test_diagnostics_are_set_against_accuracy(synthetic, tmp_path):
    cells = synthetic.grid({"layers": [1, 2, 3]})
    for record, predictions in synthetic.made_up_trials(cells, lambda cell: cell["layers"] / 3):
        metrics = record.metrics | {"expressibility": 1 / record.params["layers"]}
        write_trial(tmp_path, replace(record, metrics=metrics), predictions)
    (row,) = table(section_of(read_design(tmp_path), "Circuit diagnostics"), "diagnostics")
    assert row["spearman"] == pytest.approx(-1)


def test_ensemble_members_are_voted_without_being_asked(design_of):
    design = design_of({"circuit": ["variant"], "circuit.seed": [0, 1, 2], "backend": ["lima", "quito"]})
    section = section_of(design, "Ensembles")
    charts = [block.name for block in section.blocks if isinstance(block, Chart)]
    assert charts == ["ensemble_size", "ensemble_device", "impact_factors"]
    assert {row["pool"] for row in table(section, "ensembles")} == {"mixed", "lima", "quito"}
    assert not section_of(design_of({"qubits": [4, 9]}, name="plain"), "Ensembles").blocks


def test_a_study_with_nothing_complete_still_has_a_report(tmp_path):
    record_launch(tmp_path, Launch(["-m", "layers=range(1,3)"], ["layers"], trial_ids=["a", "b"]))
    assert "2 not yet run" in words(section_of(read_design(tmp_path), "Answer"))
    write_trial(tmp_path, TrialRecord("a", "failed", {}, {"layers": 1}, error="loss is NaN"))
    answer, trials, reproduce = build_report(read_design(tmp_path))[0]
    assert "1 failed; 1 not yet run" in words(answer)
    assert table(trials, "trials")[0]["error"] == "loss is NaN"
    assert "hqnn -m 'layers=range(1,3)'" in words(reproduce)


def test_a_stored_vote_is_taken_again_once_its_trials_change(design_of):
    study = design_of({"circuit": ["variant"], "circuit.seed": [0, 1, 2, 3]}).study
    assert main(["vote", str(study.folder), "--rules", "average", "--sizes", "2"]) == 0
    shutil.rmtree(trial_dir(study.folder, study.trials[0].trial_id))
    rows = table(section_of(read_design(study.folder), "Ensembles"), "ensembles")
    assert [(row["rule"], row["size"]) for row in rows if row["size"] > 1] == [("average", 2), ("average", 3)]


def test_times_that_load_could_explain_are_not_shown_as_effects(design_of):
    """Made-up times grow with qubits² × layers: fivefold with the qubits, and by a fifth with the layers."""
    design = design_of({"qubits": [4, 9], "layers": [5, 6]} | SEEDS)
    section = section_of(design, "Each swept key")
    assert "train_seconds" in table(section, "by_qubits")[0]
    assert "train_seconds" not in table(section, "by_layers")[0] and "machine's load" in words(section)
    assert len(table(section_of(design, "Score against cost"), "pareto_train_seconds")) <= 2


def test_bars_cover_the_seeds_as_students_interval_does(design_of):
    design = design_of({"qubits": [4, 9], "layers": [1, 2]} | SEEDS)
    trials = hqnn.load_study(design.study.folder).query("qubits == 4").groupby("seed").val_accuracy.mean()
    found = table(section_of(design, "Each swept key"), "by_qubits")[0]["val_accuracy"]
    assert found[1:] == pytest.approx(stats.t.interval(0.95, 2, loc=trials.mean(), scale=stats.sem(trials)))


def test_devices_are_compared_at_a_size_that_the_shown_rules_reach():
    sizes = {"mixed": {"plurality": (3, 9), "quilt": (18,)}, "lima": {"plurality": (3,), "quilt": (9,)}}
    accuracy = {"group": "all", "metric": "accuracy", "test_accuracy": 0.5, "test_low": 0.4, "test_high": 0.6}
    rows = [
        accuracy | {"pool": pool, "rule": rule, "size": size}
        for pool, rules in sizes.items()
        for rule in rules
        for size in rules[rule]
    ]
    (axes,) = device_chart(rows).figure.axes
    assert axes.get_title() == "3 members" and len(axes.lines[0].get_xdata()) == 2
