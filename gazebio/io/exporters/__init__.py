"""Writers of the file formats of other tools."""
