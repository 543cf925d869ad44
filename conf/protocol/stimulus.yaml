# The probes are recordings of stimuli that are not in the enrollment set.
name: stimulus
