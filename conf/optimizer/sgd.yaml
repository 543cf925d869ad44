_target_: torch.optim.SGD
momentum: 0.9
nesterov: true
# SGD adds its decay to the gradient, so the experiments' decoupled `model.weight_decay` would be far too strong.
weight_decay: 0.0005
