---
mode:            latency
key:
  instructions:
    - 'IMUL64rr RBX RBX RDX'
  config:          ''
  register_initial_values:
    - 'RBX=0x101010101010103'
    - 'RDX=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements: []
error:           actual measurements skipped.
info:            'pyexegesis {"seed": 0, "paths": [{"from": "op1", "to": "op0", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op1", "to": "EFLAGS.CF", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op1", "to": "EFLAGS.OF", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op2", "to": "op0", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RDX RDX RBX"}, {"from": "op2", "to": "EFLAGS.CF", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op2", "to": "EFLAGS.OF", "value": null, "bound": "exact", "uncertainty": null, "status": "planned", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}]}'
assembled_snippet: 480FAFDA
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'IMUL64rr RBX RBX RDX'
  config:          ''
  register_initial_values:
    - 'RBX=0x101010101010103'
    - 'RDX=0x101010101010103'
    - 'RAX=0x101010101010103'
    - 'R9=0x101010101010103'
    - 'R11=0x101010101010103'
    - 'RCX=0x101010101010103'
    - 'R10=0x101010101010103'
    - 'RSI=0x101010101010103'
    - 'RBP=0x101010101010103'
    - 'R12=0x101010101010103'
    - 'R8=0x101010101010103'
    - 'R14=0x101010101010103'
    - 'R13=0x101010101010103'
    - 'RDI=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements: []
error:           actual measurements skipped.
info:            'pyexegesis {"seed": 0}'
assembled_snippet: 480FAFDA480FAFC24C0FAFCA4C0FAFDA480FAFCA4C0FAFD2480FAFF2480FAFEA4C0FAFE24C0FAFC24C0FAFF24C0FAFEA480FAFFA
...
---
mode:            uops
key:
  instructions:
    - 'IMUL64rr RBX RBX RDX'
  config:          ''
  register_initial_values:
    - 'RBX=0x101010101010103'
    - 'RDX=0x101010101010103'
    - 'RAX=0x101010101010103'
    - 'R9=0x101010101010103'
    - 'R11=0x101010101010103'
    - 'RCX=0x101010101010103'
    - 'R10=0x101010101010103'
    - 'RSI=0x101010101010103'
    - 'RBP=0x101010101010103'
    - 'R12=0x101010101010103'
    - 'R8=0x101010101010103'
    - 'R14=0x101010101010103'
    - 'R13=0x101010101010103'
    - 'RDI=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements: []
error:           actual measurements skipped.
info:            'pyexegesis {"seed": 0}'
assembled_snippet: 480FAFDA480FAFC24C0FAFCA4C0FAFDA480FAFCA4C0FAFD2480FAFF2480FAFEA4C0FAFE24C0FAFC24C0FAFF24C0FAFEA480FAFFA
...
