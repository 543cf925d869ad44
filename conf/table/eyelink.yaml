# EyeLink's ASC, from edf2asc. Also set table.width_px, height_px, width_mm, height_mm and distance_mm.
layout: eyelink
unit: px
flip_x: true
