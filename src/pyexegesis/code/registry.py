"""The facts of a processor's instruction set."""

import importlib

from pyexegesis.arch.base import Target
from pyexegesis.model.processor import Processor


def target_for(processor: Processor) -> Target:
    """Each architecture is a package here whose `target` module has a class `Target`."""
    target: Target = importlib.import_module(f"pyexegesis.arch.{processor.arch}.target").Target(processor)
    return target
