"""Co-training: Step 1 moves Core on `retain`, while Step 2 moves the payload on `full`."""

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
from mome.train.optimiser import Optimiser, biases_of
from mome.train.prompts import learn_prompts
from mome.train.run import Setup, TrainingRun, objective_of


class Cotraining:
    """Core's run, exactly as the `core` stage makes it, with a second lane beside it.

    Step 1 calls the bare network. It is built, and its length fixed, before `full` is looked at.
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
            taught_on = full if cotrain.no_isolation else retain
            self.run = TrainingRun(taught_on, setup, core.recipe, streams, teachers, core.distill)
            self._add_payload(full, core, streams)

    def _add_payload(self, full: Pack, core: Core, streams: Streams) -> None:
        setup, cotrain = self._setup, self._cotrain
        self._data = self.run.data | {full.digest}
        if cotrain.batches and (cotrain.shared_stream or cotrain.shared_statistics):
            self.run.data = self._data
        network = self.run.network
        self.blueprint = ModelSpec.of(setup.model, full.size, full.images)
        if setup.retrofit:  # which already has a row for everyone, and its own preprocessing
            self.blueprint = network.blueprint
        self.switch = attach(
            network,
            rank=cotrain.rank,
            scale=cotrain.scale,
            affines=cotrain.affines,
            rows=network.rows_in(self.blueprint),
            own_statistics=not cotrain.shared_statistics,
            seed=streams.key("payload/init"),
            bypass=[] if cotrain.necks else [head.get_submodule("neck") for head in network.heads],
        )
        self.switch.mode = "full"
        if network.prompts is not None and not setup.retrofit:
            start, runtime = setup.pretrained, setup.runtime
            everyones = learn_prompts(network, full, start, runtime, streams, "step2")
            self.switch.payload.put(Statistic("prompts", everyones))
        self.feed = BatchLoader(
            full, self.blueprint, setup.train, streams, "step2", setup.runtime.device
        )
        optimiser = Optimiser(
            self.switch.payload.parameters(),
            core.recipe,
            setup.train.clip_norm,
            lr_factor=cotrain.lr_factor,
            clamp=cotrain.clamp,
            biases=biases_of(self.switch.payload),
        )
        objective = objective_of(self.switch, self.feed, core.recipe, setup.runtime)
        self.lane = TrainStep("step 2", self.switch.payload, objective, optimiser, cotrain.batches)

    def train(self) -> "Cotraining":
        self.run.train(self.lane)
        return self

    def save(self, core_path: Path, payload_path: Path) -> None:
        self.run.save(core_path)
        training = {
            "steps": self.run.steps * self._cotrain.batches,
            "cotrain": self._cotrain.model_dump(),
            "runtime": self._setup.runtime.record(),
            **self.lane.history(),
        }
        header = {"data": sorted(self._data), "training": training}
        save_payload(payload_path, self.run.network, self.switch.payload, self.blueprint, header)
