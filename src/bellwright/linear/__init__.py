"""Solving a chain, plain or transposed: elimination, Krylov steps and preconditioners."""
