"""One parser per file format, each from bytes to `Polygons`."""
