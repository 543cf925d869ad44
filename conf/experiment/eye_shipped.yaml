# @package _global_
# The shipped eye model's first run, on every dataset. `model.teacher` labels the landmarks of real eyes.
defaults: [eye]
model:
  start: shipped
  teacher: shipped
  hold: 0
  lr: 0.0015
  twins: 0.25
  closed: 0.07
  network: {log_tone: true}
  augmentation:
    {surround: 0.12, occlude: 0.08, gloom: 0.2, rims: 0.2, glare: 0.2, light: 0.8, shrink: 0.3, blur: 0.3, trim: 0.05, noise: 0.4}
data:
  batch_size: 80
  sources:
    eyes: {share: 0.11}
    laptops: {format: mpiigaze, share: 0.44, validate: [p10]}
    columbia: {format: columbia, share: 0.18, validate: 0.07}
    multiview: {format: ut_multiview, share: 0.13, validate: 0}
    lids: {format: ibug_eyes, share: 0.08, validate: 0.03}
    cew: {format: cew, share: 0.05}
    rooms: {format: rooms, share: 0.01, validate: 0}
trainer:
  max_steps: 6700
  val_check_interval: 1675
