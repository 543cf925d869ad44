"""Training data: dataset readers, batch sampling, augmentation and Lightning data modules."""
