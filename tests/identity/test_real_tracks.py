from benchmarks.identification import score_benchmarks, write_test_split


def test_default_recipe_identifies_subjects_across_devices(shared_data, tmp_path):
    rows = write_test_split("paired", shared_data, tmp_path)
    results = score_benchmarks("paired", rows, tmp_path, "default")
    assert results["camera to camera"].rank1 >= 0.9
    assert results["camera to lab"].rank1 + results["lab to camera"].rank1 >= 2 * 0.4
