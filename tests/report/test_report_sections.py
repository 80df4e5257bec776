import shutil
from dataclasses import replace

import pytest

from hqnn.cli import main
from hqnn.report.answer import answer_section
from hqnn.report.blocks import Chart, Table
from hqnn.report.design import read_design
from hqnn.report.diagnostics import diagnostics_section
from hqnn.report.effects import effects_section
from hqnn.report.ensemble_charts import device_chart
from hqnn.report.ensembles import ensembles_section
from hqnn.report.importance import importance_section
from hqnn.report.noise import noise_section
from hqnn.report.page import build_sections
from hqnn.results import Launch, TrialRecord, read_study, record_launch, trial_dir, write_trial

SEEDS = {"seed": [0, 1, 2]}


def words(section):
    return " ".join(
        b if isinstance(b, str) else getattr(b, "text", None) or b.caption for b in section.blocks
    )


def table(section, name):
    (found,) = [block for block in section.blocks if isinstance(block, Table) and block.name == name]
    return found.rows


def test_validation_chooses_and_test_accuracy_does_not(synthetic, tmp_path):
    for (record, predictions), val, test in zip(
        synthetic.made_up_trials(synthetic.grid({"qubits": [4, 9]}), lambda cell: 0.8),
        (0.9, 0.8),
        (0.1, 1.0),
        strict=True,
    ):
        metrics = record.metrics | {"val_accuracy": val, "test_accuracy": test}
        write_trial(tmp_path, replace(record, metrics=metrics), predictions)
    text = words(answer_section(read_design(read_study(tmp_path))))
    assert "recommends qubits=4" in text and "single seed" in text and "no controls" in text


def test_each_control_gets_its_verdict_and_none_is_recommended(design_of, synthetic):
    cells = synthetic.grid({"qubits": [4, 9], "control": ["none", "frozen"]} | SEEDS)
    cells += synthetic.grid({"model": ["linear", "svm"]} | SEEDS, {"data.seed": 0, "control": "tuned"})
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
    section = answer_section(design)
    assert "recommends qubits=9" in words(section) and "does not clearly beat all the controls" in words(
        section
    )
    verdicts = {row["control"]: row["verdict"] for row in table(section, "controls")}
    assert verdicts == {"the frozen circuit": "ahead", "linear": "within noise", "svm": "behind"}


def test_one_lucky_seed_does_not_win_an_unfinished_study(design_of, synthetic):
    cells = synthetic.grid({"qubits": [4, 9]} | SEEDS) + synthetic.grid({"qubits": [16]})
    text = words(answer_section(design_of(cells, lambda cell: {4: 0.5, 9: 0.8, 16: 1.0}[cell["qubits"]])))
    assert "recommends qubits=9" in text and "fewer seeds than the rest: 1 configuration" in text


def test_seeds_on_one_split_are_not_counted_as_independent_of_it(design_of):
    """Two splits that disagree wholly: ten seeds on each must not pin the accuracy down."""
    design = design_of({"data.seed": [0, 1], "seed": range(10)}, lambda cell: cell["data.seed"])
    text = words(answer_section(design))
    assert "0.0% to 100.0%" in text and "20 trials count as 2 seeds" in text


def test_each_data_set_has_its_own_answer(design_of):
    axes = {"data": ["iris", "wine"], "qubits": [4, 9]}
    design = design_of(axes, lambda cell: 0.9 if (cell["data"] == "iris") == (cell["qubits"] == 4) else 0.4)
    text = words(answer_section(design))
    assert "recommends qubits=4 data=iris" in text and "recommends qubits=9 data=wine" in text


def test_keys_that_follow_from_others_are_not_factors(design_of, synthetic):
    cells = synthetic.grid({"circuit": ["basic", "strong"], "layers": [1, 2]} | SEEDS)
    design = design_of([c | {"circuit.topology": c["circuit"] * 2, "circuit.seed": c["seed"]} for c in cells])
    assert design.factors == ["circuit", "layers"]


def test_null_is_a_value_where_it_was_swept_and_not_where_a_key_does_not_apply(design_of, synthetic):
    cells = synthetic.grid({"circuit": ["basic"]}) + synthetic.grid({"circuit.seed": [42]})
    cells += [cell | {"data.pca": 16} for cell in cells]
    design = design_of(cells, lambda cell: 0.3 if "data.pca" in cell else 1.0)
    assert design.factors == ["circuit", "data.pca"]
    assert "data.pca=null" in words(answer_section(design))


def test_missing_cells_do_not_pass_for_an_effect(design_of, synthetic):
    """Only depth matters, but the deep cells have not run at 9 qubits."""
    cells = synthetic.grid({"qubits": [4, 9], "layers": [1, 2]} | SEEDS)
    cells = [cell for cell in cells if (cell["qubits"], cell["layers"]) != (9, 2)]
    section = effects_section(design_of(cells, lambda cell: 1.0 if cell["layers"] == 1 else 0.3))
    assert [row["val_accuracy"].estimate for row in table(section, "by_qubits")] == [1.0, 1.0]
    assert table(section, "gap_qubits")[0]["verdict"] == "within noise"
    assert table(section, "gap_layers")[0]["verdict"] == "better"
    assert "6 of 9 trials" in words(section)


def test_a_samplers_trials_are_never_averaged_even_if_they_fill_a_grid(design_of):
    design = design_of({"qubits": [4, 9], "layers": [1, 2]}, sampler="tpe")
    section = effects_section(design)
    assert "tpe" in words(section) and not any(isinstance(block, Table) for block in section.blocks)
    assert "too few" in words(importance_section(design))


def test_the_keys_that_matter_are_told_from_those_that_do_not(design_of):
    axes = {"circuit": ["basic", "random"], "qubits": [4, 9, 16], "shots": [100, "exact"]} | SEEDS
    design = design_of(axes, lambda cell: 0.5 if (cell["circuit"], cell["qubits"]) == ("basic", 16) else 0.9)
    rows = table(importance_section(design), "importance")
    assert {row["term"] for row in rows if row["verdict"] == "matters"} == {
        "circuit",
        "qubits",
        "circuit × qubits",
    }


def test_noisy_trials_are_paired_with_their_ideal_twins(design_of, synthetic):
    cells = synthetic.grid({"backend": ["native", "lima"]} | SEEDS)
    cells += synthetic.grid({"backend": ["native"], "qubits": [9]} | SEEDS)
    design = design_of(cells, lambda cell: 0.0 if cell["backend"] == "lima" else 4 / cell["qubits"])
    (row,) = table(noise_section(design), "noise")
    assert (row["device"], row["pairs"], row["change"].estimate, row["verdict"]) == ("lima", 3, -1.0, "worse")


def test_diagnostics_are_set_against_accuracy(synthetic, tmp_path):
    cells = synthetic.grid({"layers": [1, 2, 3]})
    for record, predictions in synthetic.made_up_trials(cells, lambda cell: cell["layers"] / 3):
        metrics = record.metrics | {"expressibility": 1 / record.params["layers"]}
        write_trial(tmp_path, replace(record, metrics=metrics), predictions)
    (row,) = table(diagnostics_section(read_design(read_study(tmp_path))), "diagnostics")
    assert row["spearman"] == pytest.approx(-1)


def test_ensemble_members_are_voted_without_being_asked(design_of):
    design = design_of({"circuit": ["variant"], "circuit.seed": [0, 1, 2], "backend": ["lima", "quito"]})
    section = ensembles_section(design)
    charts = [block.name for block in section.blocks if isinstance(block, Chart)]
    assert charts == ["ensemble_size", "ensemble_device", "impact_factors"]
    assert {row["pool"] for row in table(section, "ensembles")} == {"mixed", "lima", "quito"}
    assert not ensembles_section(design_of({"qubits": [4, 9]}, name="plain")).blocks


def test_a_study_with_nothing_complete_still_has_a_report(tmp_path):
    record_launch(tmp_path, Launch(["-m", "layers=range(1,3)"], ["layers"], trial_ids=["a", "b"]))
    assert "2 not yet run" in words(build_sections(read_design(read_study(tmp_path)))[0])
    write_trial(tmp_path, TrialRecord("a", "failed", {}, {"layers": 1}, error="loss is NaN"))
    answer, trials, reproduce = build_sections(read_design(read_study(tmp_path)))
    assert "1 failed; 1 not yet run" in words(answer)
    assert table(trials, "trials")[0]["error"] == "loss is NaN"
    assert "hqnn -m 'layers=range(1,3)'" in words(reproduce)


def test_a_stored_vote_is_taken_again_once_its_trials_change(design_of):
    study = design_of({"circuit": ["variant"], "circuit.seed": [0, 1, 2, 3]}).study
    assert main(["vote", str(study.folder), "--rules", "average", "--sizes", "2"]) == 0
    shutil.rmtree(trial_dir(study.folder, study.trials[0].trial_id))
    rows = table(ensembles_section(read_design(read_study(study.folder))), "ensembles")
    assert [(row["rule"], row["size"]) for row in rows if row["size"] > 1] == [("average", 2), ("average", 3)]


def test_trials_on_one_split_count_as_one_seed(design_of):
    design = design_of({"qubits": [4, 9], "seed": [0, 1, 2], "data.seed": [0, 1]})
    assert {(row["seeds"], row["trials"]) for row in table(answer_section(design), "best")} == {(2, 6)}


def test_devices_are_compared_at_a_size_that_the_shown_rules_reach():
    sizes = {"mixed": {"plurality": (3, 9), "quilt": (18,)}, "lima": {"plurality": (3,), "quilt": (9,)}}
    accuracy = {"group": "all", "test_accuracy": 0.5, "test_low": 0.4, "test_high": 0.6}
    rows = [
        accuracy | {"pool": pool, "rule": rule, "size": size}
        for pool, rules in sizes.items()
        for rule in rules
        for size in rules[rule]
    ]
    (axes,) = device_chart(rows).figure.axes
    assert axes.get_title() == "3 members" and len(axes.lines[0].get_xdata()) == 2
