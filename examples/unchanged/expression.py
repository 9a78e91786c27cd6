"""A gene's mRNA and protein by Gillespie's algorithm, on the standard library alone."""

import math
import random

MRNA_HALF_LIFE, PROTEIN_HALF_LIFE = 1.0, 4.0


def simulate(transcription: float, translation: float, t_end: float = 8.0) -> int:
    """Return the number of proteins at the end."""
    mrna_decay, protein_decay = math.log(2) / MRNA_HALF_LIFE, math.log(2) / PROTEIN_HALF_LIFE
    t, mrna, protein = 0.0, 0, 0
    while True:
        a1, a2, a3 = transcription, mrna_decay * mrna, translation * mrna
        total = a1 + a2 + a3 + protein_decay * protein
        t += -math.log(random.random()) / total
        if t > t_end:
            return protein
        r = random.random() * total
        if r < a1:
            mrna += 1
        elif r < a1 + a2:
            mrna -= 1
        elif r < a1 + a2 + a3:
            protein += 1
        else:
            protein -= 1
