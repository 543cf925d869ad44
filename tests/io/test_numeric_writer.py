import numpy as np

from gazebio.io.numeric_writer import write_csv


def test_csv_numbers_match_printf(tmp_path):
    values = np.array([0, 1e-9, 0.9999996, -0.25, 999.9999, 1000, -1000001.5, 1.7e9 + 0.125, np.nan])
    write_csv(tmp_path / "a.csv", [{"n": np.arange(9) * 250, "a": values, "x_1": values}])
    expected = [f"{250 * index},{value:.6f},{value:.3f}".replace("nan", "") for index, value in enumerate(values)]
    assert (tmp_path / "a.csv").read_text().splitlines() == ["n,a,x_1", *expected]
