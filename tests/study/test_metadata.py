import pytest

from gazebio import InputError, Screen
from gazebio.io.manifest import Recording
from gazebio.study.metadata import METADATA_NAME, StudyMetadata, resolve_screen, write_study_metadata

SCREEN = Screen(1920, 1080, diagonal_in=24, camera_above_mm=25)


def make_recording(directory, screen=None):
    if screen:
        write_study_metadata(directory, StudyMetadata(screen=screen))
    return Recording(directory / "video.webm", "video.webm", root_directory=directory)


def test_settings_override_the_stored_screen(tmp_path):
    recordings = [make_recording(tmp_path, SCREEN)]
    assert resolve_screen(Screen(), recordings) == SCREEN
    expected = Screen(1920, 1080, diagonal_in=24, camera_above_mm=25, smooth_s=0.2)
    assert resolve_screen(Screen(smooth_s=0.2), recordings) == expected
    assert resolve_screen(Screen(800, 600, diagonal_in=12), recordings) == Screen(800, 600, diagonal_in=12)


@pytest.mark.parametrize("other_screen", [None, Screen(1920, 1080, diagonal_in=27)])
def test_stored_screen_is_not_applied_to_other_recordings(tmp_path, other_screen):
    recordings = [make_recording(tmp_path / "a", SCREEN), make_recording(tmp_path / "b", other_screen)]
    assert not resolve_screen(Screen(), recordings)


@pytest.mark.parametrize("content", ["{", "[]", '{"screen": {"width_px": 5}}', '{"format_version": 2}'])
def test_invalid_metadata_is_reported_with_its_path(tmp_path, content):
    (tmp_path / METADATA_NAME).write_text(content)
    with pytest.raises(InputError, match=METADATA_NAME):
        resolve_screen(Screen(), [make_recording(tmp_path)])
