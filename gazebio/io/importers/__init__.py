"""Readers of third-party gaze tables, and of tables that hold a whole study."""
