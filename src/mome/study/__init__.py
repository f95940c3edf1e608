"""Making, checking and planning a study, and what binds the engine to unlearning."""
