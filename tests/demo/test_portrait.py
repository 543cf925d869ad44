import numpy as np
import pytest

from gazebio.demo.portrait import EYE_SOCKETS, EYEBALL_RADIUS_MM, IRIS_RADIUS_MM, PX_PER_MM, PortraitRenderer


@pytest.mark.parametrize("yaw_deg", [-15, 10])
def test_pupil_displacement_matches_a_rotating_sphere(yaw_deg):
    socket = EYE_SOCKETS[0]
    image = PortraitRenderer().render(np.array([yaw_deg, 0]))
    brightness = image[socket.y + 1, socket.x - 8 : socket.x + 9].max(-1)
    displacement_px = np.flatnonzero(brightness < 35).mean() - 8
    expected_px = PX_PER_MM * (EYEBALL_RADIUS_MM**2 - IRIS_RADIUS_MM**2) ** 0.5 * np.sin(np.radians(yaw_deg))
    assert displacement_px == pytest.approx(expected_px, abs=0.7)
