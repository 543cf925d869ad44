"""Hydra composition, sweeps and logging setup, shared by the commands and the command line."""
