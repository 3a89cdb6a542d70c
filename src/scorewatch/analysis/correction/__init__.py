"""The corrected basis: each metric over all of a range's predictions, once their outcomes are known.

`past` learns how labels come, `stock` reads a range's cases, `fill` and `additions` make up counts for the
unlabelled ones, and `answer` hands those to the task's own `evaluate`. None of them knows a task.
"""
