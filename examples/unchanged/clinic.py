"""A walk-in clinic with one doctor, in SimPy."""

import random
import statistics
from collections.abc import Iterator

import simpy

PATIENTS = 30


def patient(
    env: simpy.Environment, doctor: simpy.Resource, service_rate: float, waits: list[float]
) -> Iterator[simpy.Event]:
    arrived = env.now
    with doctor.request() as turn:
        yield turn
        waits.append(env.now - arrived)
        yield env.timeout(random.expovariate(service_rate))


def door(
    env: simpy.Environment, arrival_rate: float, service_rate: float, waits: list[float]
) -> Iterator[simpy.Event]:
    doctor = simpy.Resource(env, capacity=1)
    for _ in range(PATIENTS):
        yield env.timeout(random.expovariate(arrival_rate))
        env.process(patient(env, doctor, service_rate, waits))


def mean_wait(arrival_rate: float, service_rate: float) -> float:
    env, waits = simpy.Environment(), []
    env.process(door(env, arrival_rate, service_rate, waits))
    env.run()
    return statistics.mean(waits)
