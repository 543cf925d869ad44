"""Pure functions of a `Track`: events, screen projection, calibration, dwell measures and quality metrics.

Nothing here reads or writes a file; `gazebio.commands` does.
"""
