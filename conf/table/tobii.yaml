# Tobii Pro Lab's data export. Also set table.width_px, height_px, width_mm, height_mm and distance_mm.
time: Recording timestamp
time_unit: auto
x: Gaze point X
y: Gaze point Y
unit: px
flip_x: true
row_type: Sensor
sample_type: Eye Tracker
