# @package _global_
# The shipped identity encoder, fine-tuned on your subjects. data.root is a manifest of videos or tracks.
model:
  _target_: gazebio.training.IdentityModule
  start: shipped
data:
  _target_: gazebio.training.IdentityDataModule
  root: ???
trainer:
  precision: 32-true
  max_steps: 200
  val_check_interval: 50
