# Requires the extra `gazebio[timm]`.
_target_: gazebio.models.backbone_zoo.TimmModel
name: ???
# true downloads the model's weights from the Hugging Face Hub.
pretrained: false
