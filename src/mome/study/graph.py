"""The graph as part of the proof: each output says whose data it may depend on."""

from mome.base.errors import InputError
from mome.base.files import Json
from mome.engine.graph import Graph, no_file
from mome.engine.spec import JobSpec
from mome.engine.templates import Reader
from mome.engine.variants import Variants

KINDS = ("retained", "aggregate", "sensitive")


class StudyGraph(Graph):
    def __init__(
        self,
        definition: str,
        params: Json,
        families: Variants | None = None,
        read: Reader = no_file,
    ) -> None:
        super().__init__(definition, params, families, read)
        for stage in self.declared:
            for output in stage.template.outputs:
                if output.kind == "sensitive" and output.pushed:
                    raise InputError(
                        f"dvc.yaml, stage {stage.template.stage}: {output.path} is sensitive, so "
                        "give it `push: false`."
                    )

    def reads_sensitive(self, job: JobSpec) -> bool:
        """An output with none of the `KINDS` is as sensitive as what its job read."""
        for file in self.inputs(job):
            if maker := self.maker_of(file):
                kind = next((out.kind for out in maker.outputs if out.path == file), "")
                if kind == "sensitive" or (kind not in KINDS and self.reads_sensitive(maker)):
                    return True
        return False
