import pytest

from hqnn.errors import UserError


def test_claims_are_judged_by_the_effects_that_were_planted(paper_claims, design_of, synthetic):
    cells = synthetic.PAPER_GRID | {"seed": [0, 1, 2]}
    folder = design_of(cells, lambda cell: 0.95 - 0.03 * cell["qubits"]).study.folder
    claims, checks = paper_claims.claim_tables(*paper_claims.read_grid(folder))
    verdicts = [row["verdict"] for row in claims.rows]
    assert verdicts[:3] == ["does not hold", "holds", "undecided"]
    assert verdicts[5:] == ["holds"] * 3
    found = {(row["measure"], row["check"]): row.get("points") or row["ratio"] for row in checks.rows}
    assert found["test", "random: qubits 16 − 9"].estimate == pytest.approx(-0.21, abs=0.02)
    assert found["time", "qubits 16 ÷ 4"].estimate == pytest.approx(16, rel=0.02)


def test_another_study_is_refused(paper_claims, design_of):
    with pytest.raises(UserError, match="not the paper's grid"):
        paper_claims.read_grid(design_of({"qubits": [4, 9]}).study.folder)
