import re

import pytest

from gazebio import training
from gazebio.cli.main import main
from gazebio.config.composition import CONF_DIRECTORY
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.training.instantiation import get_target_class


def test_shipped_configs_name_exactly_the_public_classes():
    text = "".join(path.read_text(encoding="utf-8") for path in CONF_DIRECTORY.rglob("*.yaml"))
    targets = set(re.findall(r"_target_: (gazebio\.training\S+)", text))
    class_names = [name for name in training.__all__ if not name.endswith(("Batch", "Sample"))]
    assert targets == {f"gazebio.training.{name}" for name in class_names}
    for target in targets:
        assert get_target_class({"_target_": target}, "model").__name__ == target.rpartition(".")[2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("experiment=fase", 'Unknown option experiment=fase. Did you mean "face"?'),
        ("trainer.max_step=3", 'Did you mean "max_steps"?'),
        ("model.rl=1", 'Unknown setting "model.rl"'),
        ("data.batchsize=3", 'Did you mean "batch_size"?'),
        ("data._target_=gazebio.training.data.mixes.LandmarkData", "LandmarkDataModule"),
        ("data.sources.faces.fromat=coco", 'Did you mean "format"?'),
        ("data.sources.faces.format=cocoo", 'Did you mean "coco"?'),
        ("data.sources.faces.format=wider", "contains ibug data"),
        ("data.root=nowhere", "nowhere: no such directory"),
        ("data.scheme=wflw98", "68 points, but the scheme has 98"),
        ("data.sources.faces.validate=0", "The validation set is empty"),
        ("model.loss_weights.pionts=2", 'Did you mean "points"?'),
        ("model.loss_weights.points=-1", "model.loss_weights.points=-1"),
        ("model.augmentation.blurr=0.1", 'Did you mean "blur"?'),
        ("model.network.egdes=true", 'Did you mean "edges"?'),
        ("optimizer.momentun=0.9", 'Did you mean "momentum"?'),
        ("backbone=resnet81", 'Did you mean "resnet18"?'),
        ("backbone.pretrained=true", "not a setting of the default backbone"),
        ("backbone._target_=torch.nn.Flatten", "must map images"),
        ("backbone._target_=missing.Backbone", "No module named 'missing'"),
        ("trainer.callbacks=[ema]", "trainer.callbacks.0=ema names no class"),
        ("callbacks.mine._target_=torch.nn.ReLU", "must be a subclass of pytorch_lightning.Callback"),
        ("trainer.logger=false", "use logger=csv"),
        ("screen.width_px=1920", "screen.width_px has no effect"),
        ("seeed=1", 'Did you mean "seed"?'),
        ("seed=first", "seed=first"),
        ("model.lr=fast", "model.lr=fast"),
        ("model.lr=-1", "must be 0 or greater"),
        ("+modle.lr=1", 'Unknown config section "modle". Did you mean "model"?'),
        ("logger=null", "must be a string"),
        ("model.lr=1,2", "sweep them with -m"),
        (f"model.start={WEIGHTS_DIRECTORY / 'eye.safetensors'}", 'of kind "eye", but "face" is required'),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_override_fails_with_one_line_before_training(face_overrides, tmp_path, capsys, override, message):
    assert main(["train", *face_overrides, "trainer.max_steps=1", override, "-o", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.rglob("*.safetensors"))
