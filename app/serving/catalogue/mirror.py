"""Keeping entries in step with the database, by reading only those that changed."""

from dataclasses import dataclass

from app.db.catalogue_entries import entries_after, entries_with
from app.db.catalogue_log import Mark, changes_since, latest_mark
from app.db.database import Database
from app.serving.catalogue.entries import Entries

ENTRIES_A_READ = 10_000
# Retired rows may take this share of the memory, or be this few.
MOST_RETIRED = 0.2
FEW_RETIRED = 10_000


@dataclass
class Mirror:
    """`entries` has every change up to `mark`, and perhaps later ones."""

    entries: Entries
    mark: Mark
    # Rises when items are erased.
    erasures: int = 0

    @classmethod
    def read(cls, database: Database) -> "Mirror":
        """In short statements, because a long snapshot would hold up erasures."""
        entries, after = Entries(), 0
        with database.read() as db:
            mark = latest_mark(db)
            while page := entries_after(db, after, ENTRIES_A_READ):
                entries.put(page)
                after = page[-1].item_key
        return cls(entries, mark)

    def catch_up(self, database: Database) -> bool:
        """False if the log cannot say what changed, as after a restore."""
        with database.read() as db:
            changes = changes_since(db, self.mark)
            if changes is None:
                return False
            keys = sorted(changes.item_keys)
            for start in range(0, len(keys), ENTRIES_A_READ):
                some = keys[start : start + ENTRIES_A_READ]
                found = entries_with(db, some)
                self.entries.put(found)
                if len(found) < len(some):
                    self.entries.remove({*some} - {entry.item_key for entry in found})
        self.mark = changes.until
        self.erasures += changes.erases
        return True

    @property
    def is_wasteful(self) -> bool:
        return len(self.entries.retired.data) > max(FEW_RETIRED, MOST_RETIRED * self.entries.rows)
