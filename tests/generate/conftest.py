import random
from functools import cache

import pytest

from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.model.processor import resolve


class Snippets:
    """What the generator makes for one CPU and seed."""

    def __init__(self, cpu, seed):
        self.generator = Generator(resolve(cpu), seed)

    def usages(self, name):
        try:
            return self.generator.usages(self.generator.isa.opcode(name))
        except Unsupported:
            return ()

    def chains(self, name):
        opcode = self.generator.isa.opcode(name)
        chains = [
            chain
            for usage in self.usages(name)
            if not usage.no_latency
            for chain in self.generator.chains(usage).found
        ]
        return [(chain, self.generator.build(chain.plan, opcode)) for chain in chains]

    def copies(self, name, cut=Cut.SHARED):
        opcode = self.generator.isa.opcode(name)
        return [
            self.generator.build(self.generator.copies(usage, cut), opcode) for usage in self.usages(name)
        ]

    def one_of_each_shape(self):
        """Opcodes that share a usage share their plans, so these cover every plan."""
        names = list(self.generator.isa.opcode_names)
        random.Random(0).shuffle(names)
        return list({tuple(self.usages(name)): name for name in names if self.usages(name)}.values())


@pytest.fixture(scope="session")
def snippets():
    return cache(lambda cpu, seed=0: Snippets(cpu, seed))
