from collections import Counter

import pytest

from errors import raises_code
from mome.config.data import Split
from mome.datasets.manifest import identities_of, with_role
from mome.datasets.requests.reading import match_request
from mome.datasets.splits.roles import assign_roles, ceil_share
from toys import image


def people(count, shots=6):
    return [image(f"{p:04d}", shot, role="train") for p in range(count) for shot in range(shots)]


def roles(manifest, seed=1, request=None, **settings):
    return assign_roles(manifest, Split(seeds=[seed], **settings), seed, request)


def test_half_of_751_is_376_and_survivors_keep_four():
    split = roles(people(751))
    assert len(identities_of(with_role(split, "forget"))) == 376
    assert set(Counter(i.identity for i in with_role(split, "retain")).values()) == {4}
    assert identities_of(with_role(split, "held_out")) == identities_of(with_role(split, "retain"))
    assert with_role(split, "forget") != with_role(roles(people(751), seed=2), "forget")
    assert ceil_share(0.07, 100) == 7


def test_a_survivor_keeps_all_it_has_when_that_is_fewer_or_asked_for():
    assert not with_role(roles(people(10, shots=2)), "held_out")
    assert not with_role(roles(people(10), keep="all"), "held_out")


def test_kept_images_do_not_depend_on_who_else_is_there():
    few, many = (with_role(roles(people(n), request={"0000"}), "retain") for n in (5, 50))
    assert few == many[: len(few)]


def test_kept_images_do_not_depend_on_how_deep_the_root_is():
    def kept(prefix):
        manifest = [record._replace(path=prefix + record.path) for record in people(10)]
        return [record.sha256 for record in with_role(roles(manifest), "retain")]

    assert kept("train/") == kept("archive/train/")


def test_controls_come_out_of_the_draw_and_leave_retain_alone():
    without, held = roles(people(40)), roles(people(40), controls=5)
    assert with_role(without, "retain") == with_role(held, "retain")
    assert len(identities_of(with_role(held, "control"))) == 5
    assert len(identities_of(with_role(held, "forget"))) == 15
    with raises_code("too-few-identities", "split.controls is 20"):
        roles(people(40), controls=20)


def test_a_copy_of_a_forgotten_image_never_reaches_retain():
    manifest = people(3)
    manifest[-1] = manifest[-1]._replace(sha256=manifest[0].sha256)
    assert roles(manifest, request={"0000"}, keep="all")[-1].role == "excluded"


def test_a_requested_person_leaves_the_gallery_too():
    manifest = [*people(3), image("0000", 9, role="gallery")]
    assert roles(manifest, request={"0000"})[-1].role == "excluded"


KNOWN = {"0042", "7", "007", "Zoë Li"}


@pytest.mark.parametrize(
    "content",
    [
        "0042\nZoë Li\n".encode(),
        "0042\u200b\nZoë\u00a0Li\n".encode(),
        "\ufeffIdentity\r\n 0042 \r\n\r\nZoe\u0308 Li\r\n0042".encode(),
        "date;identity\n1 May;0042\n2 May;Zoë Li\n".encode("cp1252"),
        'identity,why\n"0042","moved, asked"\nZoë Li,\n'.encode("utf-16"),
    ],
)
def test_requests_as_people_save_them(tmp_path, content):
    (tmp_path / "request.csv").write_bytes(content)
    assert match_request(tmp_path / "request.csv", KNOWN) == ["0042", "Zoë Li"]


@pytest.mark.parametrize(
    ("text", "code", "named"),
    [
        ("42\n", "unknown-name", "0042"),
        ("Zoe Lee\n7\n", "unknown-name", "Zoe Lee"),
        ("identity\n", "request-empty", "request.txt"),
        ("id,person\n7,0042\n", "ambiguous-column", "id or person"),
        ("7,007\n", "extra-values", "line 1"),
    ],
)
def test_a_request_is_never_half_read(tmp_path, text, code, named):
    (tmp_path / "request.txt").write_text(text)
    with raises_code(code, named):
        match_request(tmp_path / "request.txt", KNOWN)
