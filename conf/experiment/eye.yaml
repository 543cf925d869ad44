# @package _global_
# The eye model, on SynthesEyes.
model:
  _target_: gazebio.training.LandmarkModule
  kind: eye
  start: null
  lr: 0.004
  weight_decay: 0.08
  network: {widths: [16, 32, 64, 128], stem_stride: 2, modes: 20, prior: 0.1, tolerance_px: 5.0, extras: 3, steps: 0, gaze_head: true}
  augmentation: {occlude: 0.1, rims: 0.3, glare: 0.35, light: 0.85, blur: 0.65, noise: 0.5, compress: 0.3}
data:
  _target_: gazebio.training.LandmarkDataModule
  root: ???
  sources:
    eyes: {format: syntheseyes, validate: null}
  # For a gaze_csv source: the geometry of `gazebio screen`, and the models that locate the eyes.
  screen: ${screen}
  camera: ${camera}
  weights:
    detector: ${oc.select:weights.detector,null}
    face: ${oc.select:weights.face,null}
    backbone: ${weights.backbone}
  scheme: eye28
  size: [64, 48]
  jitter: {shift: 0.035, log_scale: 0.09, roll_rad: 0.08, stretch: 0.025, mirror: false}
  batch_size: 96
  workers: null
trainer:
  max_steps: 5000
