# Pupil Player's gaze_positions.csv: the gaze point in the scene camera's frame, so angles are relative to the head.
time: gaze_timestamp
x: gaze_point_3d_x
y: gaze_point_3d_y
z: gaze_point_3d_z
flip_x: true
valid: confidence
valid_min: 0.6
relative_to_head: true
