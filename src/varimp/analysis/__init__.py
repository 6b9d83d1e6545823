"""The main job: run the methods, compare them and give verdicts."""
