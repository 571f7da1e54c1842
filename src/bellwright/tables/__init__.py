"""The one table reader and writer, through which models, policies and logs all pass."""

from bellwright.tables.account import Account
from bellwright.tables.cells import Coded
from bellwright.tables.opening import open_grids, open_sheet
from bellwright.tables.sheet import Sheet
from bellwright.tables.spelling import match_labels
from bellwright.tables.writing import write_sheet

__all__ = ["Account", "Coded", "Sheet", "match_labels", "open_grids", "open_sheet", "write_sheet"]
