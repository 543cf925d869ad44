"""Figures, pages and overlay videos."""
