from stochad._quick.book import Book

class Stream:
    draws: int
    key: int
    nudge: float
    most: float
    def __init__(self, key: int = 0, sample: int = 0, nudge: float = 1) -> None: ...
    def begin(self, key: int, sample: int) -> None: ...
    def require_an_end(self) -> None: ...

# Its samplers have the signatures of those that they override.
class QuickDraws:
    def _use(self, stream: Stream, book: Book | None) -> None: ...
