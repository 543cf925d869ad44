_target_: gazebio.models.backbone_zoo.TorchvisionResNet
name: resnet18
# true downloads torchvision's ImageNet weights.
pretrained: false
