# @package _global_
# A face model like the shipped one. `model.teacher` labels the faces of WIDER FACE.
defaults: [face_teacher]
model:
  teacher: shipped
  teacher_weight: 0.6
  twins: 0.13
  augmentation: {occlude: 0.35, trim: 0.12, glare: 0.06, light: 0.6, blur: 0.18, noise: 0.18, compress: 0.12}
data:
  _target_: gazebio.training.FaceDistillationDataModule
  profile_share: 0.2
  jitter: {shift: 0.034, log_scale: 0.06, roll_rad: 0.11, stretch: 0.045}
  sources:
    wild: {format: wider, share: 0.3, validate: 0}
    rooms: {share: 0.05}
trainer:
  max_steps: 70000
