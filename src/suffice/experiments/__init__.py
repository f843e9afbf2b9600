"""The tables of the 1970 paper, and the runs of the slides on the automaton."""
