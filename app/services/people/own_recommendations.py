"""The list of a person's privacy page: with its reasons, and without what they removed.

An erased interaction makes its item unseen, and often the best. Every other list must offer it, as
a deployment that never saw the interaction would. Here it would look as if the removal had failed.
"""

import asyncio

from sqlalchemy import select

from app.db.tables import suppressions
from app.services.deployment import Deployment
from app.services.lists.recommend import ListRequest, Recommendations, RecommendedItem, Recommender

SHOWN = 10
# Someone who removed more of their best items than this sees a shorter list.
MOST_LEFT_OUT = 500


async def recommend_own(
    deployment: Deployment, recommender: Recommender, user_id: str
) -> Recommendations:
    removed = await asyncio.to_thread(_removed_pairs, deployment, user_id)

    def was_removed(item: RecommendedItem) -> bool:
        return deployment.keyring.digest("interactions", user_id, item["item_id"]) in removed

    left_out = []
    if spare := min(len(removed), MOST_LEFT_OUT):
        longer = await recommender.recommend(ListRequest(user_id, n=SHOWN + spare))
        left_out = [item["item_id"] for item in longer["items"] if was_removed(item)]
    request = ListRequest(user_id, n=SHOWN, exclude=left_out, explain=True)
    listed = await recommender.recommend(request)
    listed["items"] = [item for item in listed["items"] if not was_removed(item)]
    return listed


def _removed_pairs(deployment: Deployment, user_id: str) -> set[str]:
    """Their keyed hashes, which are all that is left of them."""
    owned = select(suppressions.c.digest).where(
        suppressions.c.kind == "interactions",
        suppressions.c.owner == deployment.keyring.digest("users", user_id),
    )
    with deployment.database.read() as db:
        return set(db.scalars(owned))
