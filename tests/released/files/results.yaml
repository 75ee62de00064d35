---
mode:            latency
key:
  instructions:
    - 'IMUL64rr RBX RBX RDX'
  config:          ''
  register_initial_values:
    - 'RBX=0x101010101010103'
    - 'RDX=0x101010101010103'
    - 'RAX=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: latency, value: 3.0168, per_snippet_value: 3.0168 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0121, "host": "znver5", "seed": 0, "paths": [{"from": "op1", "to": "op0", "value": 3.0043, "bound": "exact", "uncertainty": 0.0092, "status": "ok", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op1", "to": "EFLAGS.CF", "value": 3.0168, "bound": "exact", "uncertainty": 0.0121, "status": "ok", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op1", "to": "EFLAGS.OF", "value": 3.0099, "bound": "exact", "uncertainty": 0.012, "status": "ok", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op2", "to": "op0", "value": 3.0038, "bound": "exact", "uncertainty": 0.009, "status": "ok", "case": null, "instruction": "IMUL64rr RDX RDX RBX"}, {"from": "op2", "to": "EFLAGS.CF", "value": 2.9905, "bound": "exact", "uncertainty": 0.012, "status": "ok", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}, {"from": "op2", "to": "EFLAGS.OF", "value": 3.0091, "bound": "exact", "uncertainty": 0.012, "status": "ok", "case": null, "instruction": "IMUL64rr RBX RBX RDX"}]}'
assembled_snippet: '480FAFDA4889C3480F42DB'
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
measurements:
  - { key: inverse_throughput, value: 0.3341, per_snippet_value: 0.3341 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0019, "host": "znver5", "seed": 0}'
assembled_snippet: '480FAFDA480FAFC24C0FAFCA4C0FAFDA480FAFCA4C0FAFD2480FAFF2480FAFEA4C0FAFE24C0FAFC24C0FAFF24C0FAFEA480FAFFA'
...
---
mode:            latency
key:
  instructions:
    - 'ADD64rm RAX RAX RBX i_0x1 RDX i_0x0 %noreg'
  config:          ''
  register_initial_values:
    - 'RBX=0x79000000'
    - 'RDX=0x0'
    - 'RAX=0x101010101010103'
    - 'R9=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: latency, value: 5.032, per_snippet_value: 5.032 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0215, "host": "znver5", "seed": 0, "paths": [{"from": "op1", "to": "op0", "value": 0.9989, "bound": "exact", "uncertainty": 0.0065, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op1", "to": "EFLAGS.CF", "value": 1.0092, "bound": "exact", "uncertainty": 0.006, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op1", "to": "EFLAGS.SPAZO", "value": 1.0012, "bound": "exact", "uncertainty": 0.006, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op2.base", "to": "op0", "value": 5.0172, "bound": "exact", "uncertainty": 0.0211, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op2.base", "to": "EFLAGS.CF", "value": 5.0078, "bound": "exact", "uncertainty": 0.018, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op2.base", "to": "EFLAGS.SPAZO", "value": 4.9893, "bound": "exact", "uncertainty": 0.018, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "op4.index", "to": "op0", "value": 4.9977, "bound": "exact", "uncertainty": 0.0213, "status": "ok", "case": null, "instruction": "ADD64rm RAX RAX RBX i_0x1 RDX i_0x0 %noreg"}, {"from": "op4.index", "to": "EFLAGS.CF", "value": 5.032, "bound": "exact", "uncertainty": 0.0215, "status": "ok", "case": null, "instruction": "ADD64rm RAX RAX RBX i_0x1 RDX i_0x0 %noreg"}, {"from": "op4.index", "to": "EFLAGS.SPAZO", "value": 5.0062, "bound": "exact", "uncertainty": 0.0189, "status": "ok", "case": null, "instruction": "ADD64rm RAX RAX RBX i_0x1 RDX i_0x0 %noreg"}, {"from": "memory", "to": "op0", "value": 1.0035, "bound": "upper", "uncertainty": 0.003, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "memory", "to": "EFLAGS.CF", "value": 1.0138, "bound": "upper", "uncertainty": 0.006, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}, {"from": "memory", "to": "EFLAGS.SPAZO", "value": 1.0153, "bound": "upper", "uncertainty": 0.006, "status": "ok", "case": null, "instruction": "ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg"}]}'
assembled_snippet: '48030413480F42D24C89C8'
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg'
  config:          ''
  register_initial_values:
    - 'RBX=0x79000000'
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
measurements:
  - { key: inverse_throughput, value: 0.2518, per_snippet_value: 0.2518 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0018, "host": "znver5", "seed": 0}'
assembled_snippet: '480313480343084C034B104C035B1848034B204C0353284803733048036B384C0363404C0343484C0373504C036B5848037B60'
...
---
mode:            latency
key:
  instructions:
    - 'DIV32r EBX'
  config:          ''
  register_initial_values:
    - 'RAX=0x9E3779B9'
    - 'RDX=0x3FFFFFFB'
    - 'RBX=0x7FFFFFFD'
    - 'R9=0x3FFFFFFB'
    - 'R11=0x9E3779B9'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: latency, value: 13.0984, per_snippet_value: 13.0984 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0805, "host": "znver5", "seed": 0, "paths": [{"from": "op0", "to": "EAX", "value": 13.0902, "bound": "exact", "uncertainty": 0.0605, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "op0", "to": "EDX", "value": 13.0296, "bound": "exact", "uncertainty": 0.0451, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "EAX", "to": "EAX", "value": 13.0709, "bound": "exact", "uncertainty": 0.0468, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "EAX", "to": "EDX", "value": 12.9994, "bound": "exact", "uncertainty": 0.0528, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "EDX", "to": "EAX", "value": 13.0984, "bound": "exact", "uncertainty": 0.0805, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "EDX", "to": "EDX", "value": 13.0267, "bound": "exact", "uncertainty": 0.0499, "status": "ok", "case": "slow", "instruction": "DIV32r EBX"}, {"from": "op0", "to": "EAX", "value": 10.1913, "bound": "exact", "uncertainty": 0.0544, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}, {"from": "op0", "to": "EDX", "value": 10.272, "bound": "exact", "uncertainty": 0.0368, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}, {"from": "EAX", "to": "EAX", "value": 9.9883, "bound": "exact", "uncertainty": 0.0598, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}, {"from": "EAX", "to": "EDX", "value": 10.0503, "bound": "exact", "uncertainty": 0.0404, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}, {"from": "EDX", "to": "EAX", "value": 10.0584, "bound": "exact", "uncertainty": 0.0404, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}, {"from": "EDX", "to": "EDX", "value": 10.106, "bound": "exact", "uncertainty": 0.0431, "status": "ok", "case": "fast", "instruction": "DIV32r EBX"}]}'
assembled_snippet: 'F7F34863D04C21CA4C09CA4C89D8'
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'DIV32r EBX'
  config:          ''
  register_initial_values:
    - 'RAX=0x9E3779B9'
    - 'RDX=0x3FFFFFFB'
    - 'RBX=0x7FFFFFFD'
    - 'R9=0x9E3779B9'
    - 'R11=0x3FFFFFFB'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: inverse_throughput, value: 6.0154, per_snippet_value: 6.0154 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0187, "host": "znver5", "seed": 0}'
assembled_snippet: '4C89C84C89DAF7F3'
...
---
mode:            latency
key:
  instructions:
    - 'VMOVPDI2DIrr EBX XMM8'
  config:          ''
  register_initial_values:
    - 'MXCSR=0x9FFF'
    - 'XMM8=0x3F8000003F8000003F8000003F800000'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: latency, value: 6.0355, per_snippet_value: 6.0355 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "upper", "uncertainty": 0.0288, "host": "znver5", "seed": 0, "paths": [{"from": "op1", "to": "op0", "value": 6.0355, "bound": "upper", "uncertainty": 0.0288, "status": "ok", "case": null, "instruction": "VMOVPDI2DIrr EBX XMM8"}]}'
assembled_snippet: 'C5797EC3C461F96EC3'
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'VMOVPDI2DIrr EBX XMM8'
  config:          ''
  register_initial_values:
    - 'MXCSR=0x9FFF'
    - 'XMM8=0x3F8000003F8000003F8000003F800000'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: inverse_throughput, value: 0.5009, per_snippet_value: 0.5009 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0029, "host": "znver5", "seed": 0}'
assembled_snippet: 'C5797EC3C5797EC2C5797EC0C441797EC1C441797EC3C5797EC1C441797EC2C5797EC6C5797EC5C441797EC4C441797EC0C441797EC6'
...
# HLT: "privileged, so user code cannot run it"
# HLT: "privileged, so user code cannot run it"
# HLT: "privileged, so user code cannot run it"
---
mode:            latency
key:
  instructions:
    - 'ADD64ri8 RAX RAX i_0x-5'
    - 'IMUL64rm RAX RAX RDI i_0x1 %noreg i_0x8 %noreg'
  config:          ''
  register_initial_values:
    - 'RSP=0x74400000'
    - 'RAX=0x1'
    - 'RDI=0x79180100'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: latency, value: 2.0123, per_snippet_value: 4.0246 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0236, "host": "znver5", "seed": 0, "opcode": null}'
assembled_snippet: '4883C0FB480FAF4708'
...
---
mode:            inverse_throughput
key:
  instructions:
    - 'ADD64ri8 RAX RAX i_0x-5'
    - 'IMUL64rm RAX RAX RDI i_0x1 %noreg i_0x8 %noreg'
  config:          ''
  register_initial_values:
    - 'RSP=0x74400000'
    - 'RAX=0x1'
    - 'RDI=0x79180100'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: inverse_throughput, value: 2.00765, per_snippet_value: 4.0153 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.014, "host": "znver5", "seed": 0, "opcode": null}'
assembled_snippet: '4883C0FB480FAF4708'
...
---
mode:            latency
key:
  instructions:
    - 'TRAP'
  config:          ''
  register_initial_values:
    - 'RSP=0x74400000'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements: []
error:           'illegal instruction in `ud2` (SIGILL), at 0x71010200'
info:            'pyexegesis {"source": "clock", "host": "znver5", "seed": 0, "opcode": null}'
assembled_snippet: '0F0B'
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
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: NumMicroOps, value: 1, per_snippet_value: 1 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0, "host": "znver5", "seed": 0, "ports": {"ports(IMUL64rri8)": 1}, "details": {"uop_kind": "dispatched", "port_kind": "confined"}}'
assembled_snippet: '480FAFDA480FAFC24C0FAFCA4C0FAFDA480FAFCA4C0FAFD2'
...
---
mode:            uops
key:
  instructions:
    - 'ADD64rm RDX RDX RBX i_0x1 %noreg i_0x0 %noreg'
  config:          ''
  register_initial_values:
    - 'RBX=0x79000000'
    - 'RDX=0x101010101010103'
    - 'RAX=0x101010101010103'
    - 'R9=0x101010101010103'
    - 'R11=0x101010101010103'
    - 'RCX=0x101010101010103'
    - 'R10=0x101010101010103'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: NumMicroOps, value: 1, per_snippet_value: 1 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0, "host": "znver5", "seed": 0, "ports": {"ports(MOV64rm)": 1, "ports(ANDN64rr)": 1}, "details": {"uop_kind": "dispatched", "port_kind": "confined"}}'
assembled_snippet: '480313480343084C034B104C035B1848034B204C035328'
...
---
mode:            uops
key:
  instructions:
    - 'DIV32r EBX'
  config:          ''
  register_initial_values:
    - 'RAX=0x9E3779B9'
    - 'RDX=0x3FFFFFFB'
    - 'RBX=0x7FFFFFFD'
    - 'R9=0x9E3779B9'
    - 'R11=0x3FFFFFFB'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: NumMicroOps, value: 2, per_snippet_value: 2 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0, "host": "znver5", "seed": 0, "ports": {"ports(RORX64ri)": 2}, "details": {"uop_kind": "dispatched", "port_kind": "confined"}}'
assembled_snippet: '4C89C84C89DAF7F3'
...
---
mode:            uops
key:
  instructions:
    - 'VMOVPDI2DIrr EBX XMM8'
  config:          ''
  register_initial_values:
    - 'MXCSR=0x9FFF'
    - 'XMM8=0x3F8000003F8000003F8000003F800000'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: NumMicroOps, value: 1, per_snippet_value: 1 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0, "host": "znver5", "seed": 0, "ports": {"ports(VPMOVMSKBrr)": 1}, "details": {"uop_kind": "dispatched", "port_kind": "confined"}}'
assembled_snippet: 'C5797EC3C5797EC2C5797EC0C441797EC1C441797EC3C5797EC1'
...
---
mode:            uops
key:
  instructions:
    - 'ADD64ri8 RAX RAX i_0x-5'
    - 'IMUL64rm RAX RAX RDI i_0x1 %noreg i_0x8 %noreg'
  config:          ''
  register_initial_values:
    - 'RSP=0x74400000'
    - 'RAX=0x1'
    - 'RDI=0x79180100'
cpu_name:        znver4
llvm_triple:     x86_64-unknown-linux-gnu
num_repetitions: 10000
measurements:
  - { key: NumMicroOps, value: 1, per_snippet_value: 2 }
error:           ''
info:            'pyexegesis {"source": "clock", "bound": "exact", "uncertainty": 0.0, "host": "znver5", "seed": 0, "opcode": null, "ports": {"ports(IMUL64rri8)": 1, "ports(RORX64ri)": 1, "ports(MOV64rm)": 1}, "details": {"uop_kind": "dispatched", "port_kind": "confined"}}'
assembled_snippet: '4883C0FB480FAF4708'
...
