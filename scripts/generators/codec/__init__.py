"""Learning the codec's tables from LLVM's emitter, disassembler, printer and assembler."""
