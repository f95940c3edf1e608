"""Co-training: Step 1 trains Core on `retain`, while Step 2 trains the payload on `full`."""

from collections.abc import Sequence
from pathlib import Path

from mome.config.training import Core, Cotrain
from mome.datasets.pack import Pack
from mome.models.network import ModelSpec
from mome.numerics.streams import SharedStream, Streams
from mome.switch.attach import attach
from mome.switch.storage import merged_network, save_payload
from mome.switch.terms import Statistic
from mome.train.batches import BatchLoader
from mome.train.divergence import require_finite_network
from mome.train.loop import TrainStep
from mome.train.objective import BatchObjective, bind_objective
from mome.train.optimiser import Optimiser
from mome.train.prompts import learn_prompts
from mome.train.run import Setup, TrainingRun


class Cotraining:
    """Runs Step 1 exactly as the `core` stage does (`core_run`), and Step 2 beside it.

    Step 1 calls the bare network. It is built, and its length is fixed, before `full` is read.
    `switch`, `loader`, `objective` and `train_step` belong to Step 2.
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
        self._full, self._setup, self._cotrain = full, setup, cotrain
        with setup.runtime.computing():
            streams = SharedStream(seed) if cotrain.shared_stream else Streams(seed)
            pack = full if cotrain.no_isolation else retain
            self.core_run = TrainingRun(
                pack, setup, core.recipe, streams, teachers, core.distill, core.objective
            )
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
        user_loss = bind_objective(cotrain.objective, "cotrain.objective")
        self.objective = BatchObjective(
            self.switch, self.loader, core.recipe, runtime, None, user_loss
        )
        self._remedy = f"Lower cotrain.lr_factor, which is {cotrain.lr_factor:g}"
        self._remedy += ", or correct cotrain.objective." if user_loss else "."
        self.train_step = TrainStep(
            "payload", payload, self.objective, optimiser, cotrain.batches, self._remedy
        )

    def train(self) -> "Cotraining":
        self.core_run.train(self.train_step)
        return self

    def save(self, core_path: Path, payload_path: Path) -> None:
        self.core_run.save(core_path)
        self.train_step.require_progress(finished=True)
        with self._setup.runtime.computing():
            full_network = merged_network(self.switch, self.spec)
        require_finite_network(full_network, self._full, self._setup.runtime, self._remedy)
        objective = self._cotrain.objective
        training = {
            "steps": self.core_run.steps * self._cotrain.batches,
            "cotrain": self._cotrain.model_dump()
            | ({"objective": objective.record()} if objective else {}),
            "runtime": self._setup.runtime.record(),
            **self.train_step.history(),
        }
        header = {"data": sorted(self._data), "training": training}
        save_payload(payload_path, self.core_run.network, self.switch.payload, self.spec, header)
