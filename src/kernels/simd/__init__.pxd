# Vectors, the two layouts of a point, and passes over one point.
