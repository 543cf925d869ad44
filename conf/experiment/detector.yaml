# @package _global_
# The face detector, on WIDER FACE.
model:
  _target_: gazebio.training.DetectorModule
  kind: detector
  start: null
  lr: 0.004
  weight_decay: 0.08
  network: {widths: [32, 48, 80, 112]}
  augmentation: {occlude: 0.15, light: 0.6, blur: 0.15, noise: 0.2, compress: 0.1}
data:
  _target_: gazebio.training.DetectionDataModule
  root: ???
  sources:
    scenes: {format: wider}
  batch_size: 32
  workers: null
trainer:
  max_steps: 10000
