"""Co-training: Step 1 trains Core on `retain`, while Step 2 trains the payload on `full`."""

from collections.abc import Sequence
from pathlib import Path

from mome.config.training import Core, Cotrain
from mome.datasets.pack import Pack
from mome.models.network import ModelSpec
from mome.numerics.streams import SharedStream, Streams
from mome.switch.attach import attach
from mome.switch.storage import save_payload
from mome.switch.terms import Statistic
from mome.train.batches import BatchLoader
from mome.train.loop import TrainStep
from mome.train.optimiser import Optimiser
from mome.train.prompts import learn_prompts
from mome.train.run import Setup, TrainingRun, make_objective


class Cotraining:
    """Runs Step 1 exactly as the `core` stage does (`core_run`), and Step 2 beside it.

    Step 1 calls the bare network. It is built, and its length is fixed, before `full` is read.
    `switch`, `loader` and `train_step` belong to Step 2.
    """

    def __init__(
        self,
        retain: Pack,
        full: Pack,
        setup: Setup,
        core: Core,
        cotrain: Cotrain,
        teachers: Sequence[Path],
        seed: int,
    ) -> None:
        self._setup, self._cotrain = setup, cotrain
        with setup.runtime.computing():
            streams = SharedStream(seed) if cotrain.shared_stream else Streams(seed)
            pack = full if cotrain.no_isolation else retain
            self.core_run = TrainingRun(pack, setup, core.recipe, streams, teachers, core.distill)
            self._add_step_2(full, core, streams)

    def _add_step_2(self, full: Pack, core: Core, streams: Streams) -> None:
        setup, cotrain, network = self._setup, self._cotrain, self.core_run.network
        runtime = setup.runtime
        self._data = self.core_run.data | {full.digest}
        if cotrain.batches and (cotrain.shared_stream or cotrain.shared_statistics):
            self.core_run.data = self._data  # These ablations let `full` shape Core.
        self.spec = ModelSpec.of(setup.model, full.size, full.images)
        if setup.retrofit:  # Original already has a class for everyone, and its own preprocessing.
            self.spec = network.spec
        self.switch = attach(
            network,
            rank=cotrain.rank,
            scale=cotrain.scale,
            affines=cotrain.affines,
            rows=network.row_mapping(self.spec),
            own_statistics=not cotrain.shared_statistics,
            seed=streams.key("payload/init"),
            bypass=[] if cotrain.necks else [head.get_submodule("neck") for head in network.heads],
        )
        self.switch.mode, payload = "full", self.switch.payload
        if network.prompts is not None and not setup.retrofit:
            prompts = learn_prompts(network, full, setup.pretrained, runtime, streams, "step2")
            payload.put(Statistic("prompts", prompts))
        self.loader = BatchLoader(full, self.spec, setup.train, streams, "step2", runtime.device)
        optimiser = Optimiser(
            payload, core.recipe, setup.train.clip_norm, cotrain.lr_factor, cotrain.clamp
        )
        objective = make_objective(self.switch, self.loader, core.recipe, runtime)
        self.train_step = TrainStep("step 2", payload, objective, optimiser, cotrain.batches)

    def train(self) -> "Cotraining":
        self.core_run.train(self.train_step)
        return self

    def save(self, core_path: Path, payload_path: Path) -> None:
        self.core_run.save(core_path)
        training = {
            "steps": self.core_run.steps * self._cotrain.batches,
            "cotrain": self._cotrain.model_dump(),
            "runtime": self._setup.runtime.record(),
            **self.train_step.history(),
        }
        header = {"data": sorted(self._data), "training": training}
        save_payload(payload_path, self.core_run.network, self.switch.payload, self.spec, header)
