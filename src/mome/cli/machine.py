"""The command that looks at the machine."""

import json
from typing import Annotated

import typer


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check that this machine and its GPU give the stored digests, and say what they will use.

    Status 0 if they do. Paste the output into a bug report.
    """
    from mome.certify.doctor import examine

    found = examine()
    print(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))
    raise typer.Exit(0 if found["ok"] else 1)


def _listed(pairs: dict, form: str) -> str:
    return ", ".join(form.format(*pair) for pair in pairs.items())


def _lines(found: dict) -> list[str]:
    facts = {
        "mome": f"{found['mome']}, with version {found['arithmetic']} of the portable arithmetic",
        "Python": found["python"],
        "Libraries": _listed(found["libraries"], "{} {}"),
        "Decoder": found["decoder"],
        "Processor": f"{found['processor']} ({' '.join(found['processor_features'])})",
        "Overrides": _listed(found["kernel_overrides"], "{}={}"),
        "GPU": found["gpu"] or (found["idle_gpu"] and f"unused: {found['idle_gpu']}") or "none",
        "auto": f"is {found['device']} for device, and {found['auto_precision']} for precision",
    }
    lines = [f"{name:11}{value}" for name, value in facts.items() if value]
    for device, own in found["devices"].items():
        passed = f"{own['checks'] - len(own['faults'])} of {own['checks']} checks pass"
        lines.append(f"{device:11}{passed}. Kernels: {_listed(own['kernels'], '{} for {} shapes')}")
        lines += (f"  {name}: {fault}" for name, fault in own["faults"].items())
    if found["ok"]:
        return [*lines, "This machine gives the stored digests."]
    return [
        *lines,
        "This machine fails those checks. Trust no result of that device, and report this.",
    ]
