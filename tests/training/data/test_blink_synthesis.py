import torch

from gazebio.models.scheme import LIDS
from gazebio.training.data.blink_synthesis import synthesize_blinks


def test_lowered_lid_covers_iris_and_updates_labels():
    torch.manual_seed(0)
    angles_rad = torch.arange(12) * torch.pi / 6
    points = torch.zeros(60, 28, 2)
    points[:, LIDS] = torch.stack([-18 * angles_rad.cos(), -7 * angles_rad.sin()], 1)
    crops = torch.full((60, 48, 64), 200.0)
    crops[:, 20:28, 28:36] = 0  # The iris.

    eyes = synthesize_blinks({"crops": crops, "points": points, "is_open": torch.ones(60), "gaze": torch.ones(60, 3)})

    closed_mask = eyes["points"][:, 11, 1] > 6.9
    assert closed_mask.any()
    assert (eyes["crops"][closed_mask, 22, 32] > 150).all()
    assert (eyes["is_open"][closed_mask] == 0).all()
    assert eyes["gaze"][closed_mask].isnan().all()
    open_mask = eyes["is_open"] == 1
    assert open_mask.any()
    assert (eyes["crops"][open_mask, 25, 32] == 0).all()
