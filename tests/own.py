"""A user's own photos, a folder for each person, and the files that go with them."""

import json
import zlib

import numpy as np
import openpyxl
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from PIL import Image

from mome.config.params import with_overrides
from mome.datasets.manifest import identities_of, read_list

PEOPLE = ["007", "7", "Zoë Li", *(f"p{number} [x]" for number in range(13))]
FIRST = ["007", "Zoë Li"]
SMALL = [
    "device=cpu",
    "cluster.jobs=1",  # test_parallel_repro.py covers the default.
    "precision=fp32",
    "data.height=16",
    "data.width=8",
    "model.backbone=transreid",
    "model.pretrained=null",
    "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 0}",
    "train.batch_identities=4",
    "train.shift=1",
    "teachers.seeds=[1001]",
    *(f"{run}.recipe={{epochs: 1, lr: 2e-3}}" for run in ("teachers", "core")),
    "core.distill.weight=1",
]


def photo(path, key):
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(0, 256, (24, 12, 3), np.uint8)).save(path)
    return path


def photos(root, people=PEOPLE, shots=4, otherwise=()):
    """Those in `otherwise` get other pixels."""
    for person in people:
        for shot in range(shots):
            photo(root / person / f"{shot}.png", f"{person}/{shot}/{person in otherwise}")
    return root


def workbook(path, rows, **other_sheets):
    book = openpyxl.Workbook()
    for name, own in {"Sheet": rows, **other_sheets}.items():
        sheet = book[name] if name in book.sheetnames else book.create_sheet(name)
        for row in own:
            sheet.append(row)
    book.save(path)
    return path


def request(study, *names):
    lines = ["identity", *(f'"{name}"' for name in names)]
    (study / "data/request.csv").write_text("\n".join(lines), encoding="utf-8")


def key_pair(path, key=None, openssh=False, passphrase=None):
    """The files of a private key and its public one, as openssl or ssh-keygen writes them."""
    key, public = key or Ed25519PrivateKey.generate(), path.with_suffix(".pub")
    lock = formats.BestAvailableEncryption(passphrase) if passphrase else formats.NoEncryption()
    own = formats.PrivateFormat.OpenSSH if openssh else formats.PrivateFormat.PKCS8
    path.write_bytes(key.private_bytes(formats.Encoding.PEM, own, lock))
    form = formats.Encoding.PEM, formats.PublicFormat.SubjectPublicKeyInfo
    if openssh:
        form = formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH
    public.write_bytes(key.public_key().public_bytes(*form))
    return path, public


def retained(root):
    return identities_of(read_list(root / "results/split/42/retain.csv"))


def digest(root):
    return json.loads((root / "results/release/model.json").read_text())["digest"]


def contents(root, but=()):
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    return {
        name: path.is_file() and path.read_bytes()
        for name, path in paths.items()
        if not name.startswith(but)
    }


def change(root, *settings):
    params = root / "params.yaml"
    params.write_text(with_overrides(params.read_text(), settings))
