"""`driftstudy export` trains a winner on every period, and writes it to a folder of its own."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from corpora.errors import CommandFailed, InputError
from study.cli.tune import driving, option
from study.console.terminal import resume_command, say
from study.define.config_file import read_config_file, tidy_name
from study.define.own_code import code_change
from study.execution.stopping import Stopper
from study.plan.study import Study
from study.store.ids import EXPORT, ModelName, SearchId
from study.store.runs import Run


def export(
    folder: Annotated[Path, typer.Argument(metavar="STUDY", help="The study folder.")],
    model: Annotated[str, option("A model or classifier, such as lstm or tfidf.", "NAME")],
    out: Annotated[Path, option("A new or empty folder.", "DIR")],
    setting: Annotated[
        str | None, option("Whose winner it is. Default: prediction, if the study has it.", "NAME")
    ] = None,
    tested: Annotated[
        bool, typer.Option("--tested", help="Export the final that was tested, and train nothing.")
    ] = False,
    with_text: Annotated[
        bool, typer.Option("--with-text", help="Let the folder hold the study's text.")
    ] = False,
    config: Annotated[
        Path | None, option("Its resources and tracking tables apply to training.", "FILE.toml")
    ] = None,
    address: Annotated[
        str | None, option("Train on this Ray cluster.", "ADDR", envvar="RAY_ADDRESS")
    ] = None,
) -> None:
    """Train a model's winner on every period, and write it to a folder with a model card."""
    # These import torch and pandas, which are slow, and --help needs neither.
    from analysis.model_card import model_card
    from study.api.export import check_free, write_export
    from study.api.lookup import final_run
    from study.api.scoring_model import permit_counts

    study, name, out = Study(folder.expanduser()), ModelName(tidy_name(model)), out.expanduser()
    trained = final_run(study, name, setting and tidy_name(setting))
    check_free(out)
    if study.models[name.parent].kind == "counts":
        permit_counts(name, with_text)
    has_periods = trained.id.setting != "static"
    if has_periods and not tested:
        trained = _trained_on_every_period(study, trained, config, address)
        study = Study(study.path)
    card = partial(model_card, study, name, trained)
    write_export(study, trained, name, out, card, with_text)
    how = "trained on every period" if trained.id.stage == EXPORT else "as it was tested"
    say(f"Exported {name}, {how}, to {out}. Its README.md is the model card.")


def _trained_on_every_period(
    study: Study, final: Run, config: Path | None, address: str | None
) -> Run:
    """Find the export run of a final's winner. If it is missing, the study's driver does it."""
    search, run_id = final.id.search, final.id._replace(stage=EXPORT)
    if any(run.search == search and run.stage in ("search", "finals") for run in study.missing()):
        raise InputError(
            f"The search or the finals of {search} are unfinished. Go on with "
            f"`{resume_command(study.path)}`, or add --tested to export a finished final."
        )
    if run_id not in study.finished or study.damaged:
        _train(study, search, config, address)
        study = Study(study.path)
    if not (run := study.finished.get(run_id)):  # the driver has set aside a run that it needs
        raise CommandFailed(f"The study needs repair first: `{resume_command(study.path)}`.")
    if not run.complete:
        raise CommandFailed(
            f"{run_id} {run.record['state']}, so there is no model of every period. "
            f"{run.record['error']} To try it again, delete {run.path}."
        )
    return run


def _train(study: Study, search: SearchId, config: Path | None, address: str | None) -> None:
    from study.define.configuration import Running, overlay
    from study.define.request import Request
    from study.execution.driver import Driver

    changes = (code_change(study.definition, model) for model in study.models)
    if change := next(filter(None, changes), None):
        raise InputError(
            f"{change}. Settle that first, with `{resume_command(study.path)}` and "
            "--changed-code redo or keep."
        )
    given = read_config_file(config) if config else {}
    running = {table: given.get(table) for table in Running.model_fields}
    # For one run, a dashboard is not worth the time that it takes to start.
    given = overlay({"resources": {"dashboard": False}}, running)
    (stopper := Stopper()).listen()
    address = None if address == "local" else address
    driver = Driver(Request(given, study.path, address, exported=search), stopper)
    with driving(driver):
        if not driver.run():
            raise typer.Exit(1)
