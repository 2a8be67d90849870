"""Options and output that the speed benchmarks share."""

import argparse
import tempfile
from pathlib import Path

from app.core.recipe import TRAINER_VERSIONS, Recipe
from tests.support.data import DATA

MODES = ("embedded", "production")


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, default=DATA, help="holds ml-1m/")
    options.add_argument("--model", choices=TRAINER_VERSIONS, default=Recipe.model)
    add_work_folder(options)
    return options


def add_work_folder(options: argparse.ArgumentParser) -> None:
    default_work = Path(tempfile.gettempdir()) / "unlearnd-benchmarks"
    options.add_argument("--work", type=_folder, default=str(default_work), help="for large files")


def _folder(name: str) -> Path:
    Path(name).mkdir(parents=True, exist_ok=True)
    return Path(name).resolve()


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def stages(*columns: tuple[str, dict[str, float]], title: str = "stage, median ms") -> None:
    heading(title, *(name for name, _ in columns))
    for stage in dict.fromkeys(stage for _, seconds in columns for stage in seconds):
        row(stage, *(f"{seconds.get(stage, 0) * 1000:.0f}" for _, seconds in columns))
