import csv
import re
import zipfile
from pathlib import Path

from sklearn.datasets import load_wine

WALKTHROUGHS = Path(__file__).parents[2] / "docs" / "walkthroughs.md"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def walk_through(title, installation, folder):
    """Saves the section's files and runs its commands."""
    (section,) = (text for text in WALKTHROUGHS.read_text().split("\n## ") if text.startswith(title))
    for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "bash":
            installation.run(block, folder)
        else:
            file = folder / block.splitlines()[0].removeprefix("# ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block)


def test_the_wheel_claims_no_global_name_conf(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    claimed = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert claimed == {"hqnn", "ensemble", "hydra_plugins"}
    assert "hqnn/conf/config.yaml" in names
    assert "hydra_plugins/__init__.py" not in names  # it would hide every other Hydra plugin


def test_a_wheel_and_a_git_url_install_the_same_files(wheel, from_git):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name: archive.read(name) for name in archive.namelist() if ".dist-info" not in name}
    assert [name for name, content in shipped.items() if (from_git.site / name).read_bytes() != content] == []


def test_an_installation_sweeps_mnist_in_any_folder(from_git, tmp_path):
    folder = tmp_path / "another project"
    (folder / "conf").mkdir(parents=True)
    (folder / "conf" / "config.yaml").write_text("not: ours")
    from_git.run("hqnn -m study=first circuit=basic,random trainer=paper trainer.epochs=2", folder)
    trials = rows(folder / "outputs" / "first" / "results.csv")
    assert sorted(trial["circuit"] for trial in trials) == ["basic", "random"]
    assert min(float(trial["test_accuracy"]) for trial in trials) > 0.7


def test_own_table(from_wheel, tmp_path):
    walk_through("Your own table", from_wheel, tmp_path)
    assert [trial["state"] for trial in rows(tmp_path / "outputs/wines/results.csv")] == ["complete"] * 6
    grapes = [("Barolo", "Grignolino", "Barbera")[label] for label in load_wine().target]
    truth = [grapes[int(wine["bottle"][1:])] for wine in rows(tmp_path / "new_wines.csv")]
    assert (
        sum(row["label"] == true for row, true in zip(rows(tmp_path / "grapes.csv"), truth, strict=True)) >= 9
    )


def test_own_images(from_wheel, tmp_path):
    walk_through("Your own images", from_wheel, tmp_path)
    found = [(Path(row["file"]).parent.name, row["label"]) for row in rows(tmp_path / "shapes.csv")]
    assert found == [("disc", "disc")] * 3 + [("ring", "ring")] * 3


def test_own_circuit(from_wheel, tmp_path):
    walk_through("Your own circuit", from_wheel, tmp_path)
    trials = rows(tmp_path / "outputs/ladder/results.csv")
    assert {(trial["circuit"], trial["backend"]) for trial in trials} == {
        (circuit, backend) for circuit in ("ladder", "strong") for backend in ("native", "lima")
    }
    assert min(float(trial["test_accuracy"]) for trial in trials) > 0.7
