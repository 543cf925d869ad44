"""Scoring of trained weights on labelled images, for `gazebio test`."""
