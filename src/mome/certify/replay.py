"""Training again what a certificate describes, and stopping at the first digest that differs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

import mome
from mome.base.errors import InputError, some
from mome.base.files import digest_file
from mome.base.progress import log
from mome.certify.certificate import Certificate, Portably, Start, Trained
from mome.certify.evidence import Evidence
from mome.cluster.environment import resolve_device
from mome.datasets.decode import FINGERPRINT, is_jpeg
from mome.datasets.manifest import Image, census, list_digest
from mome.datasets.pack import Pack, pack_files
from mome.models.checkpoint import read_checkpoint
from mome.models.hub import download
from mome.models.pretrained import SCRATCH, write_start
from mome.models.weights import digest_module, digest_tensors, read_tensors
from mome.numerics.arithmetic import PORTABLE, VERSION, arithmetic
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.release.folder import Description, write_model
from mome.train.run import Run, Setup, recorded_environment


class Mismatch(Exception):
    """A digest differs. `differences` are those in code or environment that could be why."""

    def __init__(
        self, what: str, differences: Sequence[str] = (), *, excuses: Sequence[str] = ()
    ) -> None:
        super().__init__(what)
        self.differences = self.excuses = [*differences, *excuses]  # the second is 0.2.0's name


def checked_images(certificate: Certificate, evidence: Evidence) -> list[Image]:
    images, retained = evidence.images(), certificate.retained
    counts = {"images": retained.images, "identities": retained.identities}
    if list_digest(images) != retained.csv or census(images) != counts:
        raise Mismatch(f"{evidence.listing} is not the list of images that was certified")
    if changed := [i.path for i in images if digest_file(evidence.file(i)) != i.sha256]:
        raise Mismatch(f"retained images are not the files that were certified: {some(changed)}")
    return images


def checked_start(certificate: Certificate, path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(
            f"the start's weights, {path}, are missing. Restore them, or use a bundle."
        )
    tensors = read_tensors(path)
    if digest_tensors(tensors) != certificate.start.digest:
        raise Mismatch(f"{path} is not the start that was certified")
    return tensors


def _public_start(start: Start, backbone: str, empty_cache: Path) -> dict[str, Tensor] | None:
    """Anyone can call their weights public, so ask the source. `None` if it does not answer."""
    try:
        tensors = read_checkpoint(download(start.source or "", empty_cache, backbone=backbone)[0])
    except InputError:
        return None
    if digest_tensors(tensors) != start.digest:
        raise Mismatch(f"the start is not the weights that {start.source} serves")
    return tensors


class Replay:
    """Everything is computed afresh into `scratch`, an empty folder."""

    def __init__(self, certificate: Certificate, evidence: Evidence, scratch: Path) -> None:
        self._certificate, self._evidence, self._scratch = certificate, evidence, scratch
        settings = certificate.settings
        images = checked_images(certificate, evidence)
        size = settings.height, settings.width
        self._precision = _runtime(certificate.core).precision
        with arithmetic(self._precision):
            pack_files(scratch / "retain.pack", evidence.root, images, size, evidence.filed_as)
        self.pack = Pack.open(scratch / "retain.pack")
        self.unvouched: str | None = None  # why the start must be taken on trust

    def run(self) -> Description:
        """Describes the release that the retained images give."""
        certificate = self._certificate
        if any(
            type(run.runtime) is not type(certificate.core.runtime) for run in certificate.teachers
        ):
            raise Mismatch("of Core and its teachers, only some claim portable arithmetic")
        if self.pack.pixel_digest != certificate.retained.pixels:
            raise Mismatch("the retained images decode to other pixels", self._decoding())
        start = self._start()
        teachers = []
        for number, teacher in enumerate(certificate.teachers, start=1):
            teachers.append(self._scratch / f"teacher{number}.safetensors")
            name = f"teacher {number} of {len(certificate.teachers)}"
            self._train(name, teacher, start, []).save(teachers[-1])
        core = self._train("Core", certificate.core, start, teachers)
        resize = PORTABLE if self._precision == PORTABLE else None
        return write_model(self._scratch / "release", core.network, core.data, resize=resize)

    def _decoding(self) -> list[str]:
        """What could explain other pixels. Under portable arithmetic, only the JPEG decoder can."""
        core = self._certificate.core
        if not isinstance(core.runtime, Portably):
            return self.differences(core)
        then, now = core.environment.get("decoder"), self.pack.decoder
        files = map(self._evidence.file, self.pack.images)
        another = then != now and re.fullmatch(FINGERPRINT + "[0-9a-f]{16}", str(then))
        excused = another and any(is_jpeg(file.read_bytes()) for file in files)
        return [f"JPEG decoder: {_contrast(then, now)}"] if excused else []

    def differences(self, run: Trained) -> list[str]:
        """Where this machine differs from the one that made the run, if that could matter."""
        return [] if isinstance(run.runtime, Portably) else self._contrasts(run)

    def _contrasts(self, run: Trained) -> list[str]:
        here = recorded_environment(_runtime(run), self.pack.decoder)
        return [
            f"{field}: {_contrast(run.environment.get(field), here.get(field))}"
            for field in here | run.environment
            if here.get(field) != run.environment.get(field)
        ]

    excuses = differences  # its name in release 0.2.0

    def unconfirmed(self) -> list[str]:
        """What the certificate claims and an equal replay does not show, field by field."""
        certificate, found = self._certificate, []
        if certificate.package != mome.__version__:
            found.append(f"package: {_contrast(certificate.package, mome.__version__)}")
        runs = {f"teachers[{at}]": run for at, run in enumerate(certificate.teachers)}
        for name, run in (runs | {"core": certificate.core}).items():
            device = _runtime(run).device
            if (claimed := getattr(run.runtime, "device", device)) != device:
                found.append(f"{name}.runtime.device: {_contrast(claimed, device)}")
            if run.distill and name != "core":
                found.append(f"{name}.distill: a teacher has no teachers")
            found += (f"{name}.environment.{difference}" for difference in self._contrasts(run))
        return found

    def _start(self) -> Path | None:
        start = self._certificate.start
        if start.origin == "scratch":
            if (start.source, start.digest) != (None, SCRATCH["digest"]):
                raise Mismatch("the certificate names a start for a model trained from scratch")
            return None
        backbone, cache = self._certificate.settings.model.backbone, self._scratch / "hub"
        tensors = _public_start(start, backbone, cache) if start.origin == "hub" else None
        if tensors is None:
            self.unvouched = (
                f"{start.source} could not be fetched to confirm that it is the start"
                if start.origin == "hub"
                else "the start is a local file of unknown origin"
            )
            tensors = checked_start(self._certificate, self._evidence.start)
        path = self._scratch / "start.safetensors"
        write_start(path, tensors, {"origin": start.origin, "source": start.source, "data": []})
        return path

    def _train(self, name: str, record: Trained, start: Path | None, teachers: list[Path]) -> Run:
        settings = self._certificate.settings
        setup = Setup(settings.model, settings.train, runtime := _runtime(record), start)
        if runtime.portable and runtime.device != "cpu":
            try:
                return self._train_with(setup, name, record, teachers)
            except Mismatch as mismatch:  # so that a fault of the GPU accuses no one
                log.warning(f"On this GPU, {mismatch}. The CPU will decide.")
                setup = replace(setup, runtime=replace(runtime, device="cpu"))
        return self._train_with(setup, name, record, teachers)

    def _train_with(self, setup: Setup, name: str, record: Trained, teachers: list[Path]) -> Run:
        log.info(f"training {name} again")
        run = Run(self.pack, setup, record.recipe, Streams(record.seed), teachers, record.distill)
        expected = {milestone.step: milestone.digest for milestone in record.milestones}

        def compare(step: int, digest: str) -> None:
            if expected.get(step) != digest:
                raise Mismatch(
                    f"{name} differs at step {step} of {run.steps}", self.differences(record)
                )

        run.train(observer=compare)
        if digest_module(run.network) != record.digest:
            raise Mismatch(
                f"{name} differs after its last step, {run.steps}", self.differences(record)
            )
        if run.milestones != [(one.step, one.digest) for one in record.milestones]:
            raise Mismatch(f"the certificate lists milestones that {name} does not have")
        return run


def _runtime(run: Trained) -> Runtime:
    """A GPU's run is tried on the CPU where there is no GPU; the verdict then names the device."""
    if isinstance(run.runtime, Portably):
        if run.runtime.arithmetic != VERSION:
            raise InputError(
                f"this certificate is of portable arithmetic {run.runtime.arithmetic}, and mome "
                f"{mome.__version__} has {VERSION}. Upgrade mome."
            )
        return Runtime(resolve_device("auto"), PORTABLE, torch.get_num_threads())
    device = resolve_device("auto" if run.runtime.device == "cuda" else "cpu")
    return Runtime(device, run.runtime.precision, run.runtime.threads)


def _contrast(then: object, now: object) -> str:
    if isinstance(then, list) and isinstance(now, list):
        then, now = (
            [x for x in one if x not in other] for one, other in ((then, now), (now, then))
        )
    return f"certified {then}, here {now}"
