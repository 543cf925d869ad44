"""Training data that a trained model labels or synthesizes."""
