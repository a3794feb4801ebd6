# The structs that the engine and the kernels share.
