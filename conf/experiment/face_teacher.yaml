# @package _global_
# A teacher for face_shipped, trained on the published labels.
defaults: [face]
model:
  reshaped: 0.4
  network: {modes: 48, prior: 0.1}
data:
  sources:
    rooms: {format: rooms, share: 0.03, validate: 0}
trainer:
  max_steps: 30000
