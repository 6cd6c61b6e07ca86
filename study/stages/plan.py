"""A plan lists the runs that make a whole study, each with the runs that it needs first."""

from study.records import RunId
from study.stages import STAGES
from study.stages.stage import Needs, Outline

Plan = dict[RunId, Needs]


def make_plan(outline: Outline) -> Plan:
    """List every run after its needs, leaving out what would follow from a diverged run."""
    dead_ends = {
        run_id
        for run_id, run in outline.finished.items()
        if not run.complete and is_dead_end_if_diverged(run_id)
    }
    plan: Plan = {}
    for stage in STAGES.values():
        for setting in outline.config["settings"]:
            for run_id, needs in stage.plan(outline, setting):
                if dead_ends.isdisjoint(needs):
                    plan[run_id] = needs
                else:
                    dead_ends.add(run_id)
    return plan


def is_dead_end_if_diverged(run_id: RunId) -> bool:
    """Say whether nothing can follow from this run unless it completes."""
    return run_id.stage in STAGES and not STAGES[run_id.stage].informs_when_diverged


def priority(run_id: RunId) -> tuple[int, int]:
    """Order ready runs so that long chains go first and only short runs are left at the end."""
    return list(STAGES).index(run_id.stage), STAGES[run_id.stage].priority(run_id)
