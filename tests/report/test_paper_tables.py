import pytest

from gazebio import PaperRecipe, evaluate
from gazebio.io.tables import read_table
from tests.identity.simulated import simulate_samples, write_study

LABEL = r"=50% \input{a_b} & [$x]"


def test_tables_equal_the_metrics_and_keep_labels_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr("gazebio.commands.evaluation.write_report", lambda *_: None)
    manifest = write_study(tmp_path / "study.csv", simulate_samples(seconds=3))
    manifest.write_text(manifest.read_text().replace(",a\n", f",{LABEL}\n"))
    recipe = PaperRecipe(max_components=2)

    pooled, first_stimulus, _ = evaluate(manifest, tmp_path / "out", recipe).metrics["paper"]

    directory = tmp_path / "out/tables"
    rows = [row.cells for row in read_table(directory / "table1.csv").rows]
    assert [row["stimulus"] for row in rows] == [LABEL, "b", LABEL, "b"]
    assert float(rows[2]["svm"]) == pytest.approx(first_stimulus["all_components"]["svm"])
    assert f"'{LABEL}" in (directory / "table1.csv").read_text()
    assert r"=50\% \textbackslash{}input\{a\_b\} \& {[}\$x{]} & " in (directory / "table1.tex").read_text()
    best = pooled["a_posteriori"]
    expected_cells = f"{best['components']} & {best['variance']:.3f} & {best['svm']:.3f} & {best['knn']:.3f}"
    assert f"(optimistic) & {expected_cells} \\\\\n" in (directory / "table2.tex").read_text()

    evaluate(manifest, tmp_path / "out", recipe, experiments=False)
    assert not list(directory.glob("table*"))
