// Registers, features and an instruction format for the made-up targets.
include "llvm/Target/Target.td"

def ToyInstrInfo : InstrInfo;
def Toy : Target { let InstructionSet = ToyInstrInfo; }

foreach n = 0-3 in def R#n : Register<"r"#n> { let Namespace = "Toy"; }
def GPR : RegisterClass<"Toy", [i32], 32, (sequence "R%u", 0, 3)>;
def LowGPR : RegisterClass<"Toy", [i32], 32, (trunc GPR, 2)>;
defm : RemapAllTargetPseudoPointerOperands<GPR>;

def FeatureBase : SubtargetFeature<"base", "HasBase", "true", "">;
def FeatureFast : SubtargetFeature<"fast", "HasFast", "true", "", [FeatureBase]>;
def HasVector : Predicate<"true">;

class Op : Instruction {
  let Namespace = "Toy";
  let OutOperandList = (outs GPR:$dst);
  let InOperandList = (ins GPR:$a, GPR:$b, i32imm:$imm);
  let AsmString = "op $dst, $a, $b, $imm";
  let hasSideEffects = 0;
}
