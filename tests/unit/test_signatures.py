import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from errors import raises_code
from mome.base.errors import CheckFailed
from mome.base.files import digest_file
from mome.base.signatures import PASSPHRASE, read_key, read_public_key, require_signed, sign
from own import key_pair

NAMES = ["a.json", "b.html"]


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize("openssh", [False, True])
def test_a_signature_is_standard_dsse_around_an_in_toto_statement(folder, openssh):
    private, public = key_pair(folder / "key", openssh=openssh)
    envelope = json.loads(sign(folder, NAMES, "statement", read_key(private)).read_text())
    require_signed(folder, NAMES, "statement", read_public_key(public))
    payload, (signature,) = base64.b64decode(envelope["payload"]), envelope["signatures"]
    load = formats.load_ssh_public_key if openssh else formats.load_pem_public_key
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    load(public.read_bytes()).verify(base64.b64decode(signature["sig"]), signed)
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"][0] == {
        "name": "a.json",
        "digest": {"sha256": digest_file(folder / "a.json")},
    }


def test_only_those_files_of_that_kind_under_that_key_pass(folder):
    (ours, public), (theirs, other) = key_pair(folder / "one"), key_pair(folder / "two")

    def refusal(kind="statement", key=public, names=NAMES):
        with pytest.raises(CheckFailed) as raised:
            require_signed(folder, names, kind, read_public_key(key))
        return raised.value.codes[0]

    assert refusal() == "not-signed"
    sign(folder, NAMES, "statement", read_key(ours))
    assert refusal(key=other) == "other-signer"
    assert refusal("release") == "other-kind-signed"
    assert refusal(names=NAMES[:1]) == "changed-since-signed"
    sign(folder, NAMES, "statement", read_key(theirs))
    for key in (public, other):
        require_signed(folder, NAMES, "statement", read_public_key(key))
    (folder / "b.html").write_text("edited")
    with raises_code("changed-since-signed", "b.html", kind=CheckFailed):
        require_signed(folder, NAMES, "statement", read_public_key(public))
    with raises_code("damaged-file", "b.html"):
        sign(folder, NAMES, "statement", read_key(theirs))
    (folder / "b.html").write_text("b.html")
    require_signed(folder, NAMES, "statement", read_public_key(public))


@pytest.mark.parametrize("openssh", [False, True])
def test_a_key_reads_as_mail_and_editors_save_it(tmp_path, openssh):
    private, public = key_pair(tmp_path / "key", openssh=openssh)
    keyid = read_public_key(public).keyid
    for path in (private, public):
        path.write_text("\n " + path.read_text().replace("\n", " \r\n"), encoding="utf-16")
    assert read_key(private).public_key.keyid == read_public_key(public).keyid == keyid


def test_the_wrong_key_file_is_named(tmp_path, monkeypatch):
    private, public = key_pair(tmp_path / "key", passphrase=b"secret")
    curve, _ = key_pair(tmp_path / "curve", key=ec.generate_private_key(ec.SECP256R1()))
    for read, path, code in [
        (read_key, private, "key-locked"),
        (read_key, public, "not-a-private-key"),
        (read_key, curve, "wrong-key-type"),
        (read_key, tmp_path, "no-key-file"),
        (read_public_key, private, "not-a-public-key"),
        (read_public_key, tmp_path / "curve.pub", "wrong-key-type"),
    ]:
        with raises_code(code, path):
            read(path)
    monkeypatch.setenv(PASSPHRASE, "secret")
    assert read_key(private).public_key == read_public_key(public)


def foreign_envelope(folder, key, *, keyids, encode=base64.b64encode, **changes):
    """Sign as another tool might: its own key ids, layout and order, and fields of its own."""
    subjects = [
        {"name": name, "uri": "x:y", "digest": {"md5": "0", "sha256": digest_file(folder / name)}}
        for name in reversed(NAMES)
    ]
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "urn:mome:release:1",
        "extension": "???>>>" * 3,
    }
    payload = json.dumps(statement | changes, indent=1).encode()
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    signers = [Ed25519PrivateKey.generate(), key]
    signatures = [{"sig": encode(signer.sign(signed)).decode(), **keyids} for signer in signers]
    envelope = {"payload": encode(payload).decode(), "payloadType": "application/vnd.in-toto+json"}
    (folder / "signature.json").write_text(json.dumps(envelope | {"signatures": signatures}))


@pytest.mark.parametrize("keyids", [{}, {"keyid": ""}, {"keyid": "SHA256:theirs"}])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_another_tools_signature_is_accepted_and_never_overwritten(folder, keyids, encode):
    private, public = key_pair(folder / "key", key := Ed25519PrivateKey.generate())
    foreign_envelope(folder, key, keyids=keyids, encode=encode)
    require_signed(folder, NAMES, "release", read_public_key(public))
    with raises_code("other-signer", kind=CheckFailed):
        require_signed(folder, NAMES, "release", read_public_key(key_pair(folder / "other")[1]))
    with raises_code("foreign-signature", "signature.json"):
        sign(folder, NAMES, "release", read_key(private))


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"predicateType": "urn:other", "note": "urn:mome:release:1"}, "other-kind-signed"),
        ({"_type": "https://example.invalid/Statement"}, "other-kind-signed"),
        ({"subject": "a.json"}, "other-kind-signed"),
        ({"subject": []}, "changed-since-signed"),
    ],
)
def test_another_tool_must_still_sign_these_files_as_a_release(folder, changes, code):
    _, public = key_pair(folder / "key", key := Ed25519PrivateKey.generate())
    foreign_envelope(folder, key, keyids={}, **changes)
    with raises_code(code, kind=CheckFailed):
        require_signed(folder, NAMES, "release", read_public_key(public))
