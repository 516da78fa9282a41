"""One parser per file format, each from bytes to `Polygons`.

trimesh serves only as the tests' second opinion. It refuses a binary STL or PLY with a spare byte and a binary PLY of
mixed polygons, renumbers OBJ vertices, which labels are tied to, and takes longer to import than a scan takes to read.
"""
