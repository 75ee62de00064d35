"""A small C++ program that dumps LLVM's MC layer and answers probes, and its driver."""

from pyexegesis.tables.exporter.build import Llvm, build_exporter, find_llvm
from pyexegesis.tables.exporter.driver import BUNDLED_LLVM_CONFIG, TRIPLES, Exporter

__all__ = ["BUNDLED_LLVM_CONFIG", "TRIPLES", "Exporter", "Llvm", "build_exporter", "find_llvm"]
