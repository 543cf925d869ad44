# @package _global_
# The eye model, adapted to a camera and its subjects. data.root is a manifest with a column `targets`.
# `screen` and `camera` accept the settings of `gazebio screen`.
model:
  _target_: gazebio.training.GazeModule
  kind: eye
  start: shipped
  camera: ${camera}
  weights: ${data.weights}
  lr: 0.0005
  hold: 1.0
  augmentation: {glare: 0.2, light: 1.0, blur: 0.4, noise: 0.6, compress: 0.3}
data:
  _target_: gazebio.training.GazeTargetDataModule
  root: ???
  screen: ${screen}
  camera: ${camera}
  weights: {detector: null, face: null, backbone: "${weights.backbone}"}
  validate: 0.2
  jitter: {shift: 0.025, log_scale: 0.05, roll_rad: 0.04}
  batch_size: 16
trainer:
  max_steps: 150
  val_check_interval: 75
