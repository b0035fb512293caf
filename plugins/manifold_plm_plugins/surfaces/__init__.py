"""Triangle meshes and polygons, on which distances are those of paths that never leave them."""
