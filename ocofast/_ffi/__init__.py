"""Calls between the engine and compiled code, through ctypes and Numba."""
