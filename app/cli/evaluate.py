"""The command that scores the served ensemble."""

from functools import partial
from typing import TYPE_CHECKING

from app.cli.console import Json, note, opened, progress_bar, show
from app.cli.data import read_and_describe
from app.cli.file_options import File, reads_a_file
from app.cli.tables import table
from app.formats.options import ReadOptions
from app.runtime.plurals import counted

if TYPE_CHECKING:
    from app.services.training.evaluate import ActivityQuality, Quality, Report

COLUMNS = ("Users", "Recall@20", "NDCG@20", "Hit rate@20")


@reads_a_file()
def evaluate(file: File, options: ReadOptions, as_json: Json = False) -> None:
    """Score the served ensemble on held-out interactions."""
    from app.formats.table_rows import rows_of
    from app.services.training import evaluate as evaluating

    read = read_and_describe(file, options)
    test = rows_of(read.table)
    with opened(must_exist=True) as deployment, progress_bar() as bar:
        task = bar.add_task("Ranking", total=len(test.user_ids))
        report = evaluating.evaluate(deployment, test, partial(bar.advance, task))
    if report.already_stored:
        note(
            f"Warning: the deployment holds {report.already_stored:,} of these interactions."
            " A seen item is never recommended, so they count as misses."
        )
    show(report, _describe(report), as_json)


def _describe(report: "Report") -> str:
    return "\n\n".join(
        [
            f"Release {report.release}, on {counted(report.interactions, 'interaction')}:",
            table((*COLUMNS, "Coverage@20"), [(*_figures(report), report.coverage)]),
            table(("Shard", *COLUMNS), [(g.shard, *_figures(g)) for g in report.by_shard]),
            table(("History", *COLUMNS), [(_span(g), *_figures(g)) for g in report.by_activity]),
        ]
    )


def _figures(quality: "Quality") -> tuple[float, ...]:
    return quality.users, quality.recall, quality.ndcg, quality.hit_rate


def _span(group: "ActivityQuality") -> str:
    if group.max_history is None:
        return f"{group.min_history} or more"
    return f"{group.min_history} to {group.max_history}" if group.max_history else "none"
