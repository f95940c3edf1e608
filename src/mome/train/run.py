"""One network learning from one pack: a teacher, a retrain, Original, Core or a shadow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from mome.base.files import Json
from mome.config.model import Model
from mome.config.recipe import Recipe
from mome.config.training import Core, Distill, Train
from mome.datasets.pack import Pack
from mome.engine.checkpoints import State, carry
from mome.engine.cluster.environment import hardware, versions
from mome.engine.source import code_of
from mome.models.network import ModelSpec, Network
from mome.models.pretrained import PRETRAINED, SCRATCH, init_trunk
from mome.models.weights import MODEL, digest_module, load_network, save_network
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.train.batches import BatchLoader
from mome.train.classifier_init import init_classifier
from mome.train.criteria import make_criterion
from mome.train.distill import Distillation
from mome.train.loop import Objective, TrainStep, train
from mome.train.optimiser import Optimiser, bias_parameters
from mome.train.prompts import learn_prompts

Observer = Callable[[int, str], None]
"""Told the number of steps finished and the network's digest, at each milestone."""


@dataclass(frozen=True)
class Setup:
    """What all the models of a study share."""

    model: Model
    train: Train
    runtime: Runtime
    pretrained: Path | None = None
    retrofit: Path | None = None  # a trained network to go on from, heads and all


def make_objective(
    module: nn.Module,
    feed: BatchLoader,
    recipe: Recipe,
    runtime: Runtime,
    distillation: Distillation | None = None,
) -> Objective:
    criterion = make_criterion(feed.spec, recipe.label_smoothing, feed.key("centres"))

    def objective(number: int) -> Tensor:
        batch = feed.batch(number)
        with runtime.autocast():
            output = module(batch.images, batch.cameras)
        loss = criterion(output, batch.labels)
        return loss if distillation is None else loss + distillation(batch, output)

    return objective


def with_frozen_backbone(network: Network, objective: Objective) -> Objective:
    """Neither the trunk's weights nor its running statistics move under this objective."""
    network.trunk.requires_grad_(False)

    def frozen(number: int) -> Tensor:
        network.trunk.eval()
        loss = objective(number)
        network.trunk.train()
        return loss

    return frozen


def init_network(pack: Pack, setup: Setup, streams: Streams) -> tuple[Network, Json]:
    """The network before its first step, placed, and where its weights came from."""
    runtime = setup.runtime
    if setup.retrofit:
        network, data = load_network(setup.retrofit), MODEL.read_header(setup.retrofit)["data"]
        start = {"origin": "mome", "source": None, "digest": digest_module(network), "data": data}
        return runtime.place(network).train(), start
    blueprint = ModelSpec.of(setup.model, pack.size, pack.images)
    streams.seed_torch("init")
    trunk = init_trunk(blueprint, setup.pretrained)
    if runtime.portable:  # another version of a library may draw more often for its layers
        streams.seed_torch("init", 1)
    network = runtime.place(Network(blueprint, trunk)).train()
    if network.prompts is not None:
        network.prompts = learn_prompts(network, pack, setup.pretrained, runtime, streams, "step1")
    start = PRETRAINED.read_header(setup.pretrained) if setup.pretrained else SCRATCH
    if start["origin"] == "release":
        init_classifier(network, pack, runtime)
    return network, start


def environment_of(device: str, decoder: str) -> Json:
    """All that can change a run's bytes besides its settings and its data."""
    code = code_of(__name__)
    return {
        "code": code.digest,
        "decoder": decoder,
        **versions(code.libraries),
        **hardware(device),
    }


def recorded_environment(runtime: Runtime, decoder: str) -> Json:
    return {"decoder": decoder} if runtime.portable else environment_of(runtime.device, decoder)


def milestone_steps(steps: int) -> set[int]:
    """The start, the first step, and each tenth: a replay that strays is caught soon after."""
    return {0, 1, *(-(-steps * tenth // 10) for tenth in range(1, 11))}


class TrainingRun:
    """A network at its start, and the lane that trains it. Core's Step 1 is this with teachers."""

    def __init__(
        self,
        pack: Pack,
        setup: Setup,
        recipe: Recipe,
        streams: Streams,
        teachers: Sequence[Path] = (),
        distill: Distill | None = None,
    ) -> None:
        self.runtime = setup.runtime
        with setup.runtime.computing():
            self._start(pack, setup, recipe, streams, teachers, distill)

    def _start(
        self,
        pack: Pack,
        setup: Setup,
        recipe: Recipe,
        streams: Streams,
        teachers: Sequence[Path],
        distill: Distill | None,
    ) -> None:
        runtime = setup.runtime
        self.network, start = init_network(pack, setup, streams)

        if distill is None or not distill.weight:
            teachers = ()
        tutors = [load_network(path) for path in teachers]
        inherited = (MODEL.read_header(path)["data"] for path in teachers)
        self.data = {pack.digest}.union(start["data"], *inherited)
        self.loader = feed = BatchLoader(
            pack, self.network.spec, setup.train, streams, "step1", runtime.device
        )
        self.steps = feed.steps(recipe)
        self.milestones: list[tuple[int, str]] = []
        carry(lambda: {"milestones": self.milestones}, self._restore)
        self._inputs: Json = {
            "seed": streams.seed,
            "steps": self.steps,
            "recipe": recipe.model_dump(),
            "train": setup.train.model_dump(),
            "runtime": runtime.record(),
            "environment": recorded_environment(runtime, pack.decoder),
            "pack": {"list": pack.digest, "pixels": pack.pixel_digest},
            "start": {key: start[key] for key in ("origin", "source", "digest")},
            **({"chain": start["chain"]} if "chain" in start else {}),
            "teachers": [digest_module(tutor) for tutor in tutors],
            "distill": distill.model_dump() if distill else None,
        }
        distillation = (
            Distillation(self.network, tutors, pack, distill, runtime)
            if distill and tutors
            else None
        )
        objective = make_objective(self.network, feed, recipe, runtime, distillation)
        if recipe.frozen == "backbone":
            objective = with_frozen_backbone(self.network, objective)
        optimiser = Optimiser(
            self.network.parameters(),
            recipe,
            setup.train.clip_norm,
            biases=bias_parameters(self.network),
        )
        batches = int(recipe.frozen != "everything")
        self.train_step = TrainStep("step 1", self.network, objective, optimiser, batches)

    def _restore(self, state: State) -> None:
        self.milestones = [tuple(milestone) for milestone in state["milestones"]]

    def train(self, *beside: TrainStep, observer: Observer | None = None) -> "TrainingRun":
        due = milestone_steps(self.steps)

        def after_step(done: int) -> None:
            if done in due:
                self.milestones.append((done, digest_module(self.network)))
                if observer:
                    observer(*self.milestones[-1])

        after_step(0)
        with self.runtime.computing():
            train([self.train_step, *beside], self.steps, after_step)
        return self

    def save(self, path: Path) -> None:
        training = {**self._inputs, **self.train_step.history(), "milestones": self.milestones}
        save_network(path, self.network, {"data": sorted(self.data), "training": training})


def plain_run(pack: Pack, setup: Setup, recipe: Recipe, seed: int) -> TrainingRun:
    return TrainingRun(pack, setup, recipe, Streams(seed))


def core_run(
    retain: Pack, setup: Setup, core: Core, teachers: Sequence[Path], seed: int
) -> TrainingRun:
    return TrainingRun(retain, setup, core.recipe, Streams(seed), teachers, core.distill)


def matched_recipe(plain: Recipe, core: Recipe) -> Recipe:
    """A plain retrain's recipe, made as long as Core's."""
    return plain.model_copy(update={"steps": core.steps, "epochs": core.epochs})
