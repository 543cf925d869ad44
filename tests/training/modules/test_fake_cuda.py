import pytest
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from gazebio.config.settings import compose_training_config
from gazebio.training.instantiation import instantiate_config
from gazebio.training.modules.initialization import build_module
from tests.fake_cuda import use_fake_cuda
from tests.training.synthetic_datasets import FAST_CPU_OVERRIDES, write_coco


@pytest.fixture
def detector_overrides(tmp_path):
    write_coco(tmp_path, 12)
    return "experiment=detector", f"data.root={tmp_path}", "data.sources.scenes.format=coco_boxes", *FAST_CPU_OVERRIDES


@pytest.mark.parametrize("kind", ["detector", "face", "eye"])
def test_training_step_stays_on_the_gpu_and_reads_nothing_to_the_host(kind, request, monkeypatch):
    config = compose_training_config(list(request.getfixturevalue(f"{kind}_overrides")))
    datamodule = instantiate_config(config["data"], "data")
    datamodule.prepare_data()
    module = build_module(config, datamodule)
    datamodule.setup("fit")
    batch = datamodule.train_dataloader().dataset[0]
    monkeypatch.setattr(module, "log", lambda *_, **__: None)
    draw_uniform = torch.rand
    # A random scalar on the CPU is no host read, but a fake tensor has no value.
    monkeypatch.setattr(
        torch, "rand", lambda *size, **options: 0.5 if size == ((),) else draw_uniform(*size, **options)
    )

    with use_fake_cuda(module) as move_tensor:
        loss = module.training_step(tree_map_only(Tensor, move_tensor, batch), 0)

    assert loss.is_cuda
    assert loss.requires_grad
