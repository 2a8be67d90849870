"""What an erasure is about: users, items or single interactions, by id and by keyed hash."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

from app.config.keyring import Keyring

SubjectKind = Literal["users", "items", "interactions"]
# These name users too, and delete nothing.
Stance = Literal["objection", "withdrawal"]
ErasureKind = Literal[SubjectKind, Stance, "expiry"]

STANCES: tuple[Stance, ...] = get_args(Stance)


class Hashed(NamedTuple):
    digest: str
    # The keyed hash of the user whom the subject is about. An item is about nobody.
    owner: str | None


@dataclass(frozen=True)
class Subjects:
    kind: SubjectKind
    # (user,), (item,) or (user, item), each once.
    ids: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, kind: SubjectKind, ids: Iterable[str | tuple[str, str]]) -> Self:
        return cls(kind, tuple({(id_,) if isinstance(id_, str) else id_: None for id_ in ids}))

    @classmethod
    def of_users_or_items(
        cls, user_ids: Collection[str] | None, item_ids: Collection[str] | None
    ) -> Self:
        return cls.of("users", user_ids) if user_ids else cls.of("items", item_ids or ())

    @property
    def first_ids(self) -> list[str]:
        return [ids[0] for ids in self.ids]

    def hashed(self, keyring: Keyring) -> list[Hashed]:
        """Sorted, so that the order of a request is not kept."""
        return sorted(
            Hashed(
                keyring.digest(self.kind, *ids),
                None if self.kind == "items" else keyring.digest("users", ids[0]),
            )
            for ids in self.ids
        )
