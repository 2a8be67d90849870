"""Figures held against what they must reach, printed as they come."""

from dataclasses import dataclass, field

from benchmarks.speed import report


@dataclass
class Table:
    missed: list[str] = field(default_factory=list)

    def at_least(
        self, what: str, ours: str, peer: str, ratio: float, must: float, aim: float
    ) -> None:
        self._add(what, ours, peer, f"{ratio:.3g}×", f"≥ {must}×", ratio >= must, ratio >= aim)

    def at_most(
        self, what: str, ours: str, peer: str, ratio: float, must: float, aim: float
    ) -> None:
        self._add(what, ours, peer, f"{ratio:.3g}×", f"≤ {must}×", ratio <= must, ratio <= aim)

    def faster(self, what: str, ours: float, peer: float, must: float, aim: float) -> None:
        self.at_least(what, f"{ours:.3g} s", f"{peer:.3g} s", peer / ours, must, aim)

    def share(self, what: str, ours: float, peer: float, must: float, aim: float) -> None:
        self.at_most(what, f"{ours:.3g} s", f"{peer:.3g} s", ours / peer, must, aim)

    def memory(self, what: str, gigabytes: float, limit: float) -> None:
        self.at_most(what, f"{gigabytes:.2f} GB", f"{limit} GB", gigabytes / limit, 1, 0.5)

    def unbound(self, what: str, ours: str, peer: str, ratio: float) -> None:
        report.row(what, ours, peer, f"{ratio:.3g}×", "", "no target")

    def _add(
        self, what: str, ours: str, peer: str, ratio: str, must: str, met: bool, aimed: bool
    ) -> None:
        report.row(
            what, ours, peer, ratio, must, "aim met" if aimed else "met" if met else "MISSED"
        )
        if not met:
            self.missed.append(what)
