"""What is asked: tasks, sets, patches and predictions."""
