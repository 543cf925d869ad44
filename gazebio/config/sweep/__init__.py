"""Hydra sweeps that resume, in which a failed job does not stop the others, and the ranking of their jobs."""
