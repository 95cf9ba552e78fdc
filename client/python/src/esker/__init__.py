"""The client of Esker, a storage daemon for documents that change.

Start with `connect`, or under asyncio with `AsyncClient`.
"""

from . import errors
from .batch import Batch, Source
from .blocking import Client, Collection, Load, Page, Reader, connect
from .client import AsyncClient
from .collection import AsyncCollection
from .errors import EskerError
from .load import AsyncLoad
from .past import AsyncHistory, Change, Commit, Difference, History, Revision
from .reader import AsyncPage, AsyncReader
from .results import Ack, Row
from .undo import Erased, LogEntry, Reverted
from .vectors import SparseVector

__all__ = [
    "Ack",
    "AsyncClient",
    "AsyncCollection",
    "AsyncHistory",
    "AsyncLoad",
    "AsyncPage",
    "AsyncReader",
    "Batch",
    "Change",
    "Client",
    "Collection",
    "Commit",
    "Difference",
    "Erased",
    "EskerError",
    "History",
    "Load",
    "LogEntry",
    "Page",
    "Reader",
    "Reverted",
    "Revision",
    "Row",
    "Source",
    "SparseVector",
    "connect",
    "errors",
]
