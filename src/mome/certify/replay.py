"""A replay trains one segment of a certificate again, and stops at the first digest to differ."""

import re
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

import mome
from mome.base.errors import CheckFailed, InputError, format_list
from mome.base.files import digest_file
from mome.certify.certificate import Certificate, InitialWeights, PortableRuntime, TrainedRun
from mome.certify.evidence import Evidence
from mome.certify.finite import require_finite_model
from mome.certify.rerun import Rerun, run_all
from mome.datasets.decode import FINGERPRINT, is_jpeg
from mome.datasets.manifest import ImageRecord, describe_counts, list_digest
from mome.datasets.pack import Pack, pack_files
from mome.engine.cluster.environment import resolve_device
from mome.engine.cluster.gpu_trial import resolve_portable_device
from mome.models.hub import download
from mome.models.pretrained import SCRATCH, read_release_weights, write_initial_weights
from mome.models.state_dicts import read_state_dict
from mome.models.weights import MODEL, digest_tensors, load_network, read_tensors
from mome.numerics.arithmetic import PORTABLE, VERSION, arithmetic
from mome.numerics.runtime import Runtime
from mome.numerics.threads import asked_threads, using_threads
from mome.release.folder import Description, write_model
from mome.train.run import Setup, recorded_environment


class Mismatch(CheckFailed):
    """A digest differs. `differences` lists the changes of environment that could explain it."""

    def __init__(self, message: str, code: str, differences: Sequence[str] = ()) -> None:
        super().__init__(message, code)
        self.differences = differences


def checked_list(certificate: Certificate, evidence: Evidence) -> list[ImageRecord]:
    """Return the certified list. One with pseudonyms has another digest, so a replay checks it."""
    images, retained = evidence.listed(), certificate.retained
    counts = {"images": retained.images, "identities": retained.identities}
    if describe_counts(images) != counts or not (
        evidence.pseudonymous or list_digest(images) == retained.csv
    ):
        raise Mismatch(
            f"{evidence.listing} is not the list of images that was certified", "list-differs"
        )
    return images


def checked_images(certificate: Certificate, evidence: Evidence) -> list[ImageRecord]:
    """Return the certified list, once each of its files has been found unchanged."""
    checked_list(certificate, evidence)
    images = evidence.images()
    if changed := [i.path for i in images if digest_file(evidence.file(i)) != i.sha256]:
        raise Mismatch(
            f"retained images are not the files that were certified: {format_list(changed)}",
            "image-differs",
        )
    return images


def decode_retained(
    certificate: Certificate, evidence: Evidence, images: Sequence[ImageRecord], path: Path
) -> Pack:
    """Decode the images into a new pack, in the way that the certified runs decoded them."""
    files = {image.path: str(evidence.file(image)) for image in images}
    size = certificate.settings.height, certificate.settings.width
    with arithmetic(certificate.core.runtime.precision), using_threads(asked_threads()):
        pack_files(path, Path(), images, size, files.__getitem__)
    return Pack.open(path)


def checked_initial_weights(certificate: Certificate, path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(
            f"the initial weights, {path}, are missing. Restore them, or use a bundle.",
            "evidence-missing",
        )
    tensors = read_tensors(path)
    if digest_tensors(tensors) != certificate.start.digest:
        raise Mismatch(f"{path} does not hold the certified initial weights", "start-differs")
    return tensors


def _download_initial_weights(
    start: InitialWeights, backbone: str, empty_cache: Path
) -> dict[str, Tensor] | None:
    """Return the weights that the hub serves under the certified name, or `None` if it is down."""
    try:
        tensors = read_state_dict(download(start.source or "", empty_cache, backbone=backbone)[0])
    except InputError:
        return None
    if digest_tensors(tensors) != start.digest:
        raise Mismatch(f"{start.source} serves other initial weights", "start-differs")
    return tensors


class Replay:
    """A replay computes everything again, into the empty folder `scratch`."""

    def __init__(self, certificate: Certificate, evidence: Evidence, scratch: Path) -> None:
        self._certificate, self._evidence, self._scratch = certificate, evidence, scratch
        _runtime(certificate.core)  # a later arithmetic is refused before any decoding
        images = checked_images(certificate, evidence)
        self.pack = decode_retained(certificate, evidence, images, scratch / "retain.pack")
        self.start_doubt: str | None = None  # why the initial weights have to be taken on trust
        self.steps = 0  # trained so far

    def run(self, jobs: int = 1) -> Description:
        """Write the release that the retained images give to `release/`, and describe it."""
        certificate = self._certificate
        if any(
            type(run.runtime) is not type(certificate.core.runtime) for run in certificate.teachers
        ):
            raise Mismatch("only some of the runs claim portable arithmetic", "mixed-arithmetic")
        if self.pack.pixel_digest != certificate.retained.pixels:
            raise Mismatch(
                "the retained images decode to other pixels",
                "pixels-differ",
                self._decoder_differences(),
            )
        start, count = self._write_initial_weights(), len(certificate.teachers)
        teachers = [
            self._rerun(f"teacher {number} of {count}", teacher, start)
            for number, teacher in enumerate(certificate.teachers, start=1)
        ]
        core = self._rerun("Core", certificate.core, start, [run.output for run in teachers])
        self._train(teachers, jobs)
        self._train([core], 1)
        # The file cites its lists by their real digests, whatever names this replay was given.
        data = {*MODEL.read_header(core.output)["data"]} - {self.pack.digest}
        data.add(certificate.retained.csv)
        resize = PORTABLE if certificate.portable else None
        require_finite_model(network := load_network(core.output), self.pack)
        return write_model(self._scratch / "release", network, data, resize=resize)

    def _decoder_differences(self) -> list[str]:
        """List what could explain other pixels. In portable arithmetic, only JPEG decoding can."""
        core = self._certificate.core
        if not isinstance(core.runtime, PortableRuntime):
            return self.differences(core)
        then, now = core.environment.get("decoder"), self.pack.decoder
        files = map(self._evidence.file, self.pack.images)
        another = then != now and re.fullmatch(FINGERPRINT + "[0-9a-f]{16}", str(then))
        excused = another and any(is_jpeg(file.read_bytes()) for file in files)
        return [f"JPEG decoder: {_contrast(then, now)}"] if excused else []

    def differences(self, run: TrainedRun) -> list[str]:
        """List how this machine differs from the certified one, if that can affect the run."""
        return [] if isinstance(run.runtime, PortableRuntime) else self._contrasts(run)

    def _contrasts(self, run: TrainedRun) -> list[str]:
        here = recorded_environment(_runtime(run), self.pack.decoder)
        return [
            f"{field}: {_contrast(run.environment.get(field), here.get(field))}"
            for field in here | run.environment
            if here.get(field) != run.environment.get(field)
        ]

    def unconfirmed(self) -> list[str]:
        """List the certificate's fields that a matching replay does not confirm."""
        certificate, fields = self._certificate, []
        if certificate.package != mome.__version__:
            fields.append(f"package: {_contrast(certificate.package, mome.__version__)}")
        runs = {f"teachers[{at}]": run for at, run in enumerate(certificate.teachers)}
        for name, run in (runs | {"core": certificate.core}).items():
            device = _runtime(run).device
            if (claimed := getattr(run.runtime, "device", device)) != device:
                fields.append(f"{name}.runtime.device: {_contrast(claimed, device)}")
            if run.distill and name != "core":
                fields.append(f"{name}.distill: a teacher has no teachers")
            fields += (f"{name}.environment.{difference}" for difference in self._contrasts(run))
        return fields

    def _write_initial_weights(self) -> Path | None:
        start = self._certificate.start
        if start.origin == "scratch":
            if (start.source, start.digest) != (None, SCRATCH["digest"]):
                raise Mismatch(
                    "a model trained from scratch names initial weights", "start-differs"
                )
            return None
        path = self._scratch / "start.safetensors"
        if start.origin == "release":
            checked_initial_weights(self._certificate, self._evidence.start)
            write_initial_weights(path, *read_release_weights(self._evidence.start))
            return path
        backbone, cache = self._certificate.settings.model.backbone, self._scratch / "hub"
        tensors = (
            _download_initial_weights(start, backbone, cache) if start.origin == "hub" else None
        )
        if tensors is None:
            self.start_doubt = (
                f"{start.source} could not be downloaded to compare them"
                if start.origin == "hub"
                else "they come from a local file of unknown origin"
            )
            tensors = checked_initial_weights(self._certificate, self._evidence.start)
        write_initial_weights(
            path, tensors, {"origin": start.origin, "source": start.source, "data": []}
        )
        return path

    def _rerun(
        self, name: str, record: TrainedRun, start: Path | None, teachers: Sequence[Path] = ()
    ) -> Rerun:
        settings, scratch = self._certificate.settings, self._scratch
        setup = Setup(settings.model, settings.train, _runtime(record), start)
        output = scratch / f"{name}.safetensors"
        return Rerun(name, record, setup, scratch / "retain.pack", teachers, output)

    def _train(self, reruns: Sequence[Rerun], jobs: int) -> None:
        results = run_all(reruns, jobs)
        self.steps += sum(result.steps for result in results)
        for rerun, result in zip(reruns, results, strict=False):
            if result.difference:
                differences = self.differences(rerun.record) if result.is_rounding else []
                raise Mismatch(result.difference, "training-differs", differences)


def _runtime(run: TrainedRun) -> Runtime:
    """Choose where to replay a run. Without a GPU, a run from a GPU is tried on the CPU."""
    if isinstance(run.runtime, PortableRuntime):
        if run.runtime.arithmetic != VERSION:
            raise InputError(
                f"this certificate is of portable arithmetic {run.runtime.arithmetic}, and mome "
                f"{mome.__version__} has {VERSION}. Upgrade mome.",
                "newer-arithmetic",
            )
        # Threads that wait for each other on a busy machine make a small model many times slower.
        return Runtime(resolve_portable_device("auto"), PORTABLE, asked_threads())
    device = resolve_device("auto" if run.runtime.device == "cuda" else "cpu")
    return Runtime(device, run.runtime.precision, run.runtime.threads)


def _contrast(then: object, now: object) -> str:
    if isinstance(then, list) and isinstance(now, list):
        then, now = [x for x in then if x not in now], [x for x in now if x not in then]
    return f"certified {then}, here {now}"
