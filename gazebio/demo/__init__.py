"""A simulated study: synthetic viewers, rendered as videos of one portrait. It needs no download."""
