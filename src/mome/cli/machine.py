"""The `mome doctor` command, which checks this machine."""

import json
from typing import Annotated

import typer


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check that this machine and its GPU give the stored digests, and say what they will use.

    The status is 0 if they do. Paste the output into a bug report.
    """
    from mome.certify.doctor import examine

    report = examine()
    print(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))
    raise typer.Exit(0 if report["ok"] else 1)


def _listed(pairs: dict, template: str) -> str:
    return ", ".join(template.format(*pair) for pair in pairs.items())


def _lines(report: dict) -> list[str]:
    facts = {
        "mome": f"{report['mome']}, with version {report['arithmetic']} of the portable arithmetic",
        "Python": report["python"],
        "Libraries": _listed(report["libraries"], "{} {}"),
        "Decoder": report["decoder"],
        "Processor": f"{report['processor']} ({' '.join(report['processor_features'])})",
        "Kernels": "compiled" if report["compiled_kernels"] else "not compiled, and so slower",
        "Overrides": _listed(report["kernel_overrides"], "{}={}"),
        "GPU": report["gpu"] or (report["idle_gpu"] and f"unused: {report['idle_gpu']}") or "none",
        "auto": f"is {report['device']} for device, and {report['auto_precision']} for precision",
    }
    lines = [f"{name:11}{value}" for name, value in facts.items() if value]
    for device, result in report["devices"].items():
        passed = f"{result['checks'] - len(result['faults'])} of {result['checks']} checks pass"
        lines.append(
            f"{device:11}{passed}. Backends: {_listed(result['kernels'], '{} for {} shapes')}"
        )
        lines += (f"  {name}: {fault}" for name, fault in result["faults"].items())
    failed = "This machine fails those checks. Do not trust that device, and please report this."
    return [*lines, "This machine gives the stored digests." if report["ok"] else failed]
