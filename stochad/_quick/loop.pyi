from stochad._quick.book import Book
from stochad._quick.draws import Stream

def run_samples(samples: object, book: Book, stream: Stream, key: int, start: int) -> None: ...
