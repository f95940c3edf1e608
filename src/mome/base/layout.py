"""The documented places under `results/`, for code that has a study's folder but not its graph.

`dvc.yaml` decides where each stage writes, and a test holds these paths to it. Code that has the
graph asks `Graph.output_of` instead.
"""

RESULTS = "results"
DIGESTS_FOLDER = f"{RESULTS}/digests"
MANIFEST = f"{RESULTS}/prepare/manifest.csv"
INITIAL_WEIGHTS = f"{RESULTS}/pretrained/weights.safetensors"
RELEASE = f"{RESULTS}/release"
TABLES = f"{RESULTS}/tables"
METRICS = f"{RESULTS}/metrics.json"

BUILD_COMMAND = f"snakemake -j4 {TABLES}/"


def roles_list(split: int | str) -> str:
    """Return the path of the list that gives each image its role in a split."""
    return f"{RESULTS}/split/{split}/roles.csv"


def retain_list(split: int | str) -> str:
    """Return the path of the list of the images that a split retains."""
    return f"{RESULTS}/split/{split}/retain.csv"
