"""Every biller. Its settings, its route and its place in the inbox follow from its line here."""

from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import BaseModel, create_model

from quota_ledger.billing.biller import Biller

_FOLDERS = (
    "stripe",
    "paddle",
    "mercado_pago",
    "standard",
)

BILLERS: dict[str, Biller] = {name: import_module(f"{__package__}.{name}").BILLER for name in _FOLDERS}

if TYPE_CHECKING:
    BillerSettings = BaseModel
else:
    BillerSettings = create_model(
        "BillerSettings", __base__=tuple(each.settings for each in BILLERS.values())
    )
