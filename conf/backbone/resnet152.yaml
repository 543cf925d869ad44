defaults: [resnet18]
name: resnet152
