"""Batched geometry of cameras, crops, rotations, head pose and gaze.

Camera axes are x to the image's right, y down and z away from the camera. Pixel centers have integer coordinates.
In shapes, `...` stands for any batch dimensions. A parameter of type `Array` is a NumPy array or a tensor, and the
result is of the same type.
"""
