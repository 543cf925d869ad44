defaults: [resnet18]
name: resnet101
