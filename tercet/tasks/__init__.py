"""One folder for each task, with all that concerns that task. `base.py` has the roles that a task fills."""
