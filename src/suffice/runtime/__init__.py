"""Compiling, vector maths, threads, Dask, and writing and checking stored arrays."""
