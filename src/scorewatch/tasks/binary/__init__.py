"""Binary classifiers: one score, a decision, and a label that is positive or negative."""
