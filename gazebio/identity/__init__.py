"""Identification of viewers from gaze tracks: features, matchers, thresholds and galleries."""
