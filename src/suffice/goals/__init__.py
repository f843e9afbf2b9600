"""From traces to the frontier, the operating point that meets a goal, and its promise."""
