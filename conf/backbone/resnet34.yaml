defaults: [resnet18]
name: resnet34
