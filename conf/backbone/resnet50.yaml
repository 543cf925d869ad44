defaults: [resnet18]
name: resnet50
