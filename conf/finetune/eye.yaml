# @package _global_
# With experiment=identity: the identity loss trains the eye model, on a manifest of videos.
model:
  _target_: gazebio.training.EyeIdentityModule
  kind: eye
  lr: 0.0002
data:
  _target_: gazebio.training.EyeIdentityDataModule
trainer:
  max_steps: 60
  val_check_interval: 30
  log_every_n_steps: 1
