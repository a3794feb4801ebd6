"""The compiled modules: the engine, and the kernels for each instruction set."""
