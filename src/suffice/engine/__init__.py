"""The loop, a policy, its trace, and the three parts: evidence, order and stopping."""
