"""The one training loop, and what it is given: tasks, recipes, optimizers and schedules."""
