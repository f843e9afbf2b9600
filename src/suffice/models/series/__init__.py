"""Early decisions on series: evidence that grows step by step, and the plan that stops reading."""
