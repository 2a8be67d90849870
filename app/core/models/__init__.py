"""The kinds of sub-model, by the name that a recipe gives them."""

from app.core.models.base import Model
from app.core.models.dmf import Dmf
from app.core.models.lightgcn import LightGcn
from app.core.models.mix import Mix
from app.core.models.svd import Svd
from app.core.models.wmf import Wmf

MODELS: dict[str, Model] = {
    "mix": Mix(),
    "svd": Svd(),
    "wmf": Wmf(),
    "dmf": Dmf(),
    "lightgcn": LightGcn(),
}
