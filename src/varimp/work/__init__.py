"""How work is run: on threads or a joblib backend, within memory, and with finished parts kept."""

from varimp.work.threads import Seed, Workers, blocks, seed_from

__all__ = ["Seed", "Workers", "blocks", "seed_from"]
