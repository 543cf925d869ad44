# @package _global_
defaults: [detector]
data:
  sources:
    scenes: {share: 0.72}
    faces: {format: ibug_boxes, share: 0.18, validate: 0}
    rooms: {format: rooms, share: 0.1}
trainer:
  max_steps: 24000
