# All vector code. It has no Python objects, and is compiled once for each instruction set.
