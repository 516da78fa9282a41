"""One parser per file format, each from bytes to `Polygons`.

trimesh would not do, and serves the tests as a second opinion. It refuses a binary STL or PLY with a spare byte and a
binary PLY of mixed polygons, renumbers OBJ vertices, which labels are tied to, and is slow to import.
"""
