"""Gaze tracking of one recording; `parallel` distributes many recordings over worker processes."""
