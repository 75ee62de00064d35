// The files here hide LLVM's intrinsics and selection patterns, which are 99% of llvm-tblgen's time on a small target.
include "llvm/CodeGen/ValueTypes.td"
include "llvm/CodeGen/SDNodeProperties.td"
class IntrinsicProperty;
class Intrinsic;
