"""Models outside the loop: the automaton, DAID, Gaussian densities, subsets and series."""
