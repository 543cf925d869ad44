"""Plain PyTorch modules: the face detector, the landmark models and `GazeModel`, and the layers of identification."""
