# @package _global_
# A short run at a low learning rate, from the shipped weights or from `model.start=FILE`.
model:
  start: shipped
  network: null
  lr: 0.0005
  weight_decay: 0.0
trainer:
  max_steps: 600
  val_check_interval: 100
