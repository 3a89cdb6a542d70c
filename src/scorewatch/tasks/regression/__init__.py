"""Regression: a predicted number, judged later by the actual one."""
