"""The paper's training procedures, and the one loop (`loop.py`) that they share.

Teachers, Retrain and Original are `run.plain_run`, and Core is `run.core_run`. Co-training,
consolidation and shadows are in `cotrain.py`, `consolidate.py` and `shadows.py`.
"""
