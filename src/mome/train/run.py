"""Trains one network on one set of images: a teacher, Retrain, Original, Core or a shadow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from mome.base.files import Json
from mome.config.model import Model
from mome.config.recipe import Recipe
from mome.config.training import Core, Distill, Train, UserObjective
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
from mome.train.distill import Distillation
from mome.train.divergence import require_finite_network
from mome.train.loop import Objective, TrainStep, train
from mome.train.objective import BatchObjective, bind_objective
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
        user_objective: UserObjective | None = None,
    ) -> None:
        self.runtime = runtime = setup.runtime
        if not (distill and (distill.weight or user_objective)):
            teacher_files = ()
        self._pack, user_loss = pack, bind_objective(user_objective, "core.objective")
        lr_key = "core.recipe.lr" if distill else "the lr in this model's recipe"
        self._remedy = f"Lower {lr_key}, which is {recipe.lr:g}"
        self._remedy += ", or correct core.objective." if user_objective else "."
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
            self.objective = BatchObjective(
                network, loader, recipe, runtime, distillation, user_loss
            )
            objective: Objective = self.objective
            if recipe.frozen == "backbone":
                objective = _freeze_backbone(network, objective)
            optimiser = Optimiser(network, recipe, setup.train.clip_norm)
            batches = int(recipe.frozen != "everything")
            name = "Core" if distill else "training"
            self.train_step = TrainStep(name, network, objective, optimiser, batches, self._remedy)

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
            **({"objective": user_objective.record()} if user_objective else {}),
        }

    def _restore(self, state: State) -> None:
        self.milestones = [tuple(milestone) for milestone in state["milestones"]]

    def train(self, *other_steps: TrainStep, observer: Observer | None = None) -> "TrainingRun":
        """Run the loop. Co-training passes Step 2 in `other_steps`."""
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
        """Write the model file, unless the run has diverged."""
        self.train_step.require_progress(finished=True)
        require_finite_network(self.network, self._pack, self.runtime, self._remedy)
        training = {**self._inputs, **self.train_step.history(), "milestones": self.milestones}
        save_network(path, self.network, {"data": sorted(self.data), "training": training})


def plain_run(pack: Pack, setup: Setup, recipe: Recipe, seed: int) -> TrainingRun:
    """Set up a run with no teachers: a teacher or Retrain on `retain`, or Original on `full`."""
    return TrainingRun(pack, setup, recipe, Streams(seed))


def core_run(
    retain: Pack, setup: Setup, core: Core, teachers: Sequence[Path], seed: int
) -> TrainingRun:
    """Set up Step 1 alone, which gives Core. With another seed, it gives a shadow."""
    streams = Streams(seed)
    return TrainingRun(retain, setup, core.recipe, streams, teachers, core.distill, core.objective)


def init_network(
    pack: Pack, setup: Setup, streams: Streams, cameras: list[str] | None = None
) -> tuple[Network, Json]:
    """Return the untrained network on its device, and a record of where its weights came from.

    It knows the pack's identities, and the pack's cameras unless `cameras` lists others.
    """
    runtime = setup.runtime
    if setup.retrofit:
        network, data = load_network(setup.retrofit), MODEL.read_header(setup.retrofit)["data"]
        initial = {"origin": "mome", "source": None, "digest": digest_module(network), "data": data}
        return runtime.place(network).train(), initial
    spec = ModelSpec.of(setup.model, pack.size, pack.images)
    if cameras is not None:
        spec = spec.model_copy(update={"cameras": cameras})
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
