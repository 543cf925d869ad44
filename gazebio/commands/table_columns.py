"""The column names of the analysis tables. They are a public format, so none is derived from an identifier."""

from operator import attrgetter

#: The columns of an events table, each filled from the `Event` field of the same name.
EVENT_COLUMNS = (
    "event",
    "start_s",
    "end_s",
    "duration_s",
    "x_deg",
    "y_deg",
    "x_px",
    "y_px",
    "spread_deg",
    "amplitude_deg",
    "peak_speed_deg_s",
)
get_event_cells = attrgetter(*EVENT_COLUMNS)

#: The quality columns, each filled from the `QualityMetrics` field of the same name.
QUALITY_COLUMNS = (
    "duration_s",
    "rate_hz",
    "face_share",
    "gaze_share",
    "longest_gap_s",
    "dropped_share",
    "noise_deg",
    "blinks_per_minute",
    "eye_width_px",
    "head_turn_deg",
    "others_share",
    "partial",
    "person_changes",
    "repeated_share",
)
get_quality_cells = attrgetter(*QUALITY_COLUMNS)

#: The columns of `areas.csv`, each with its field of `DwellMeasures`.
DWELL_COLUMNS = {
    "dwell_s": "dwell_s",
    "dwell_share": "dwell_fraction",
    "measured_s": "valid_s",
    "first_look_s": "first_visit_s",
    "latency_s": "latency_s",
    "latency_missing_s": "latency_missing_s",
    "looks": "visit_count",
    "fixations": "fixation_count",
    "fixation_s": "fixation_total_s",
}
get_dwell_cells = attrgetter(*DWELL_COLUMNS.values())
