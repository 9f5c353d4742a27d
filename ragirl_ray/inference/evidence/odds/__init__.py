"""The odds of a task with few states: counted from episodes, supplied, or stated."""
