"""The public functions, from input files to output files."""
