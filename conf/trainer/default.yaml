# Any argument of Lightning's Trainer may be added.
accelerator: auto
devices: 1
# bf16 where the CPU or GPU supports it, else float32.
precision: auto
max_steps: 2000
# Validation is counted in steps, across epochs.
val_check_interval: 500
check_val_every_n_epoch: null
num_sanity_val_steps: 0
log_every_n_steps: 20
enable_model_summary: false
# The data modules shard their batches across ranks themselves.
use_distributed_sampler: false
