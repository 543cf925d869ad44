# @package _global_
# A new encoder, on the tracks that benchmarks/identity_data.py writes to `folder`.
defaults:
  - identity

folder: ???
model:
  start: null
  lr: 0.006
  weight_decay: 0.05
  truth_weight: 10
data:
  root: ["${folder}/paired.csv", "${folder}/webgazer.csv", "${folder}/gazecom_natural.csv"]
  people: [20, 8, 12]
  validate: false
trainer:
  precision: auto
  max_steps: 3000
  val_check_interval: 500
