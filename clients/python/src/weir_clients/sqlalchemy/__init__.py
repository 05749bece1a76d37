"""The SQLAlchemy dialect for `weir://` URLs. This module has the names that programs import."""

from weir_clients.dbapi import RollbackWarning
from weir_clients.sqlalchemy.types import ARRAY, MAP, STRUCT, TINYINT, frame_types

__all__ = ["ARRAY", "MAP", "STRUCT", "TINYINT", "RollbackWarning", "frame_types"]
