"""The estimators: one file per task for the logic, and one per family for the parameters."""
