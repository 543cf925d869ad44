"""Tracking many recordings, or the segments of a long one, in worker processes."""
