// What -gen-instr-info and set expressions need of the real file.
def add; def sub; def and; def shl; def rotl; def rotr; def trunc;
class SDTypeProfile { int NumResults = 0; int NumOperands = 0; list<int> Constraints = []; }
def NoOperands : SDTypeProfile;
class SDNode {
  string Opcode = "";
  string SDClass = "";
  list<SDNodeProperty> Properties = [];
  SDTypeProfile TypeProfile = NoOperands;
  bits<32> TSFlags = 0;
  bit IsStrictFP = 0;
}
def intrinsic_void : SDNode;
def intrinsic_w_chain : SDNode;
def intrinsic_wo_chain : SDNode;
class ComplexPattern; class PatFrags; class SDNodeXForm; class Pattern;
