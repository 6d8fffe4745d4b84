"""The graph model's workflows. Each loads torch only once its input has been checked."""
