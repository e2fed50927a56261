"""What is asked: tasks, gates, baselines and targets. Nothing here searches."""
