"""The `mome` command. Commands import the library as they run, so that `--help` is instant."""

from typing import Annotated

import typer

import mome
from mome.base.errors import exit_on_bad_input
from mome.base.progress import log_to_terminal
from mome.cli import (
    arrays,
    erasure,
    heads,
    history,
    ledger,
    machine,
    releases,
    requests,
    results,
    serving,
    status,
    store,
    studies,
)
from mome.numerics.threads import configure_threads

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_PIPELINE = (
    studies.init,
    studies.use,
    studies.upgrade,
    studies.research,
    studies.check,
    status.status,
    studies.show,
    studies.compare,
    results.diff,
    store.why,
    store.gc,
    machine.doctor,
    arrays.evaluate,
)
_SERVICE = (
    history.releases,
    releases.verify,
    releases.sign,
    releases.bundle,
    serving.embed,
    serving.prune,
    serving.calibrate,
    serving.search,
    serving.export,
    erasure.inventory,
    erasure.purge,
    history.statement,
)
_RESEARCH, _DELETION = "The research pipeline", "The deletion service"
for command in _PIPELINE:
    app.command(rich_help_panel=_RESEARCH)(command)
app.command("import", rich_help_panel=_RESEARCH)(releases.import_checkpoint)
app.command(cls=arrays.ShadowsCommand, rich_help_panel=_RESEARCH)(arrays.audit)
for service_command in _SERVICE:
    app.command(rich_help_panel=_DELETION)(service_command)
app.add_typer(requests.commands, name="request", rich_help_panel=_DELETION)
app.add_typer(ledger.commands, name="ledger", rich_help_panel=_DELETION)
app.add_typer(heads.app, name="head", rich_help_panel=_DELETION)


def _print_version(asked: bool) -> None:
    if asked:
        print(mome.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Switchable unlearning for re-identification."""


def main() -> None:
    configure_threads()
    log_to_terminal()
    with exit_on_bad_input():
        app(prog_name="mome")
