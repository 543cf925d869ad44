import pytest

from gazebio.training.data.label_errors import collect_label_errors, report_label_errors


@pytest.mark.parametrize("error_type", [TypeError, AttributeError, KeyError, IndexError])
def test_reader_bug_is_not_collected_as_label_error(error_type):
    with collect_label_errors(), pytest.raises(error_type), report_label_errors("a.pts"):
        raise error_type
