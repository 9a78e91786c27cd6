from stochad._core import Trace
from stochad._kernels.ledger import Ledger
from stochad._kernels.tape import Tape
from stochad._modes.rare import RareDraws
from stochad._modes.sites import Sites

class Book:
    row: int
    work: float
    could_absorb: bool
    rare: RareDraws | None
    def __init__(
        self,
        trace: Trace,
        ledger: Ledger,
        tape: Tape | None,
        sites: Sites,
        absorbs: bool,
        narrows: bool,
        spared: frozenset[str],
    ) -> None: ...
    @property
    def trace(self) -> Trace: ...
    @property
    def tape(self) -> Tape | None: ...
    @property
    def ledger(self) -> Ledger: ...
    @property
    def sites(self) -> Sites: ...
