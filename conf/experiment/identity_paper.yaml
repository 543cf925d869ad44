# @package _global_
# The paper's sparse components, fine-tuned with an identity loss. data.root is a manifest of videos or tracks.
model:
  _target_: gazebio.training.ComponentsModule
data:
  _target_: gazebio.training.ComponentsDataModule
  root: ???
trainer:
  precision: 32-true
  max_steps: 200
  val_check_interval: 20
  num_sanity_val_steps: -1
