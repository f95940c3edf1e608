"""Trains one network on one set of images: a teacher, Retrain, Original, Core or a shadow."""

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
from mome.train.optimiser import Optimiser
from mome.train.prompts import learn_prompts

Observer = Callable[[int, str], None]
"""An observer is called at each milestone with the step and the network's digest."""


@dataclass(frozen=True)
class Setup:
    """Holds the settings and initial weights that all the models of a study share."""

    model: Model
    train: Train
    runtime: Runtime
    pretrained: Path | None = None
    retrofit: Path | None = None  # Training continues from this model, its classifiers included.


class TrainingRun:
    """Initialises a network and trains it on a pack. With teachers, this is the paper's Step 1."""

    def __init__(
        self,
        pack: Pack,
        setup: Setup,
        recipe: Recipe,
        streams: Streams,
        teacher_files: Sequence[Path] = (),
        distill: Distill | None = None,
    ) -> None:
        self.runtime = runtime = setup.runtime
        if distill is None or not distill.weight:
            teacher_files = ()
        with runtime.computing():
            network, initial = init_network(pack, setup, streams)
            teachers = [load_network(file) for file in teacher_files]
            teacher_digests = [digest_module(teacher) for teacher in teachers]
            loader = BatchLoader(pack, network.spec, setup.train, streams, "step1", runtime.device)
            self.network, self.loader, self.steps = network, loader, loader.steps(recipe)
            self.milestones: list[tuple[int, str]] = []
            carry(lambda: {"milestones": self.milestones}, self._restore)

            distillation = None
            if distill and teachers:
                distillation = Distillation(network, teachers, pack, distill, runtime)
            objective = make_objective(network, loader, recipe, runtime, distillation)
            if recipe.frozen == "backbone":
                objective = _freeze_backbone(network, objective)
            optimiser = Optimiser(network, recipe, setup.train.clip_norm)
            batches = int(recipe.frozen != "everything")
            self.train_step = TrainStep("step 1", network, objective, optimiser, batches)

        # `data` has the digest of every list of images that has shaped this network.
        inherited = (MODEL.read_header(file)["data"] for file in teacher_files)
        self.data = {pack.digest}.union(initial["data"], *inherited)
        self._inputs: Json = {
            "seed": streams.seed,
            "steps": self.steps,
            "recipe": recipe.model_dump(),
            "train": setup.train.model_dump(),
            "runtime": runtime.record(),
            "environment": recorded_environment(runtime, pack.decoder),
            "pack": {"list": pack.digest, "pixels": pack.pixel_digest},
            "start": {key: initial[key] for key in ("origin", "source", "digest")},
            **({"chain": initial["chain"]} if "chain" in initial else {}),
            "teachers": teacher_digests,
            "distill": distill.model_dump() if distill else None,
        }

    def _restore(self, state: State) -> None:
        self.milestones = [tuple(milestone) for milestone in state["milestones"]]

    def train(self, *other_steps: TrainStep, observer: Observer | None = None) -> "TrainingRun":
        # A digest at each tenth of the run lets a replay that differs stop early.
        due = {0, 1, *(-(-self.steps * tenth // 10) for tenth in range(1, 11))}

        def after_step(done: int) -> None:
            if done in due:
                self.milestones.append((done, digest_module(self.network)))
                if observer:
                    observer(*self.milestones[-1])

        after_step(0)
        with self.runtime.computing():
            train([self.train_step, *other_steps], self.steps, after_step)
        return self

    def save(self, path: Path) -> None:
        training = {**self._inputs, **self.train_step.history(), "milestones": self.milestones}
        save_network(path, self.network, {"data": sorted(self.data), "training": training})


def plain_run(pack: Pack, setup: Setup, recipe: Recipe, seed: int) -> TrainingRun:
    """Set up a run with no teachers: a teacher or Retrain on `retain`, or Original on `full`."""
    return TrainingRun(pack, setup, recipe, Streams(seed))


def core_run(
    retain: Pack, setup: Setup, core: Core, teachers: Sequence[Path], seed: int
) -> TrainingRun:
    """Set up Step 1 alone, which gives Core. With another seed, it gives a shadow."""
    return TrainingRun(retain, setup, core.recipe, Streams(seed), teachers, core.distill)


def matched_recipe(plain: Recipe, core: Recipe) -> Recipe:
    """Return a plain retrain's recipe with the length of Core's."""
    return plain.model_copy(update={"steps": core.steps, "epochs": core.epochs})


def init_network(pack: Pack, setup: Setup, streams: Streams) -> tuple[Network, Json]:
    """Return the untrained network on its device, and a record of where its weights came from."""
    runtime = setup.runtime
    if setup.retrofit:
        network, data = load_network(setup.retrofit), MODEL.read_header(setup.retrofit)["data"]
        initial = {"origin": "mome", "source": None, "digest": digest_module(network), "data": data}
        return runtime.place(network).train(), initial
    spec = ModelSpec.of(setup.model, pack.size, pack.images)
    streams.seed_torch("init")
    trunk = init_trunk(spec, setup.pretrained)
    if runtime.portable:  # Another version of a library may draw more numbers for its layers.
        streams.seed_torch("init", 1)
    network = runtime.place(Network(spec, trunk)).train()
    if network.prompts is not None:
        network.prompts = learn_prompts(network, pack, setup.pretrained, runtime, streams, "step1")
    initial = PRETRAINED.read_header(setup.pretrained) if setup.pretrained else SCRATCH
    if initial["origin"] == "release":
        init_classifier(network, pack, runtime)
    return network, initial


def make_objective(
    module: nn.Module,
    loader: BatchLoader,
    recipe: Recipe,
    runtime: Runtime,
    distillation: Distillation | None = None,
) -> Objective:
    """Return the default objective: the backbone's own loss, plus distillation if there is any."""
    criterion = make_criterion(loader.spec, recipe.label_smoothing, loader.key("centres"))

    def objective(number: int) -> Tensor:
        batch = loader.batch(number)
        with runtime.autocast():
            output = module(batch.images, batch.cameras)
        loss = criterion(output, batch.labels)
        return loss if distillation is None else loss + distillation(batch, output)

    return objective


def _freeze_backbone(network: Network, objective: Objective) -> Objective:
    """Wrap an objective so that neither the trunk's weights nor its running statistics move."""
    network.trunk.requires_grad_(False)

    def frozen(number: int) -> Tensor:
        network.trunk.eval()
        loss = objective(number)
        network.trunk.train()
        return loss

    return frozen


def recorded_environment(runtime: Runtime, decoder: str) -> Json:
    """Return all that can change a run's bytes besides its settings and its data."""
    if runtime.portable:
        return {"decoder": decoder}
    code = code_of(__name__)
    machine = versions(code.libraries) | hardware(runtime.device)
    return {"code": code.digest, "decoder": decoder, **machine}
