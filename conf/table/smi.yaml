# SMI's samples, from IDF Converter or BeGaze. Also set table.width_px, height_px, width_mm, height_mm and distance_mm.
layout: smi
# IDF Converter's columns. BeGaze's are recognized by the layout.
time: Time
time_unit: auto
x: L POR X
y: L POR Y
right_x: R POR X
right_y: R POR Y
unit: px
flip_x: true
row_type: Type
sample_type: SMP
block: Trial
