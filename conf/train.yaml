defaults:
  - training_schema  # gazebio/config/schema.py
  - _self_
  - backbone: default
  - optimizer: default
  - scheduler: default
  - callbacks: default
  - trainer: default
  - logger: wandb
  - experiment: ???
  - finetune: null
  - sweep: null

seed: 0
# The metric of sweeps and early stopping; lower is better.
metric: val/error
# Early stopping: stop after this many validations without improvement, and restore the best weights.
patience: null
checkpoint_every_s: 60
# The limit on a fine-tuned eye model's drift/degraded_gaze_deg. `auto` is 2 if all sources are rendered, else null.
max_drift_deg: auto
weights:
  # Your own backbone classes, as MODULE.CLASS, if a weights file that the run loads needs one.
  backbone: null
# Personal data is logged only on opt-in: a sample sheet (log_faces), subject names and paths (log_names),
# validation images with their predictions (log_predictions), and the trained weights (log_weights).
log_faces: false
log_names: false
log_predictions: false
log_weights: false
