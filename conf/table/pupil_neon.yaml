# Pupil Labs Neon's gaze.csv: angles to the right and up in the scene camera's frame.
time: timestamp
time_unit: ns
x: azimuth
y: elevation
spherical: true
flip_x: true
flip_y: true
valid: worn
valid_min: 0.5
blink: blink id
relative_to_head: true
