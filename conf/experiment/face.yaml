# @package _global_
# The face model, on images with iBUG .pts files.
model:
  _target_: gazebio.training.LandmarkModule
  kind: face
  start: null
  lr: 0.004
  weight_decay: 0.08
  network: {widths: [32, 64, 96, 128], stem_stride: 4, modes: 44, prior: 0.3, tolerance_px: 4.0}
  augmentation: {occlude: 0.4, glare: 0.1, light: 0.7, blur: 0.25, noise: 0.25, compress: 0.15}
data:
  _target_: gazebio.training.LandmarkDataModule
  root: ???
  sources:
    faces: {format: ibug}
  scheme: face68
  size: [96, 96]
  jitter: {shift: 0.04, log_scale: 0.07, roll_rad: 0.14, stretch: 0.05, mirror: true}
  batch_size: 48
  workers: null
trainer:
  max_steps: 6000
