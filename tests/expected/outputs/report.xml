<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pyexegesis" tests="15" failures="6" errors="0" skipped="0">
  <testsuite name="znver4.latency" tests="5" failures="2" errors="0" skipped="0">
    <testcase classname="znver4.latency" name="IMUL64rr" />
    <testcase classname="znver4.latency" name="ADD64rm" />
    <testcase classname="znver4.latency" name="MOV64rm">
      <failure message="latency op1.base-&gt;op0: measured 4.02, model 5.00" type="found">latency op1.base-&gt;op0: measured 4.02, model 5.00
latency op3.index-&gt;op0: measured 4.00, model 5.00
class WriteLoad

movq (%rbx), %rdx
movq (%rdx), %rbx

pyexegesis measure --mode latency --opcode MOV64rm --cpu znver4</failure>
    </testcase>
    <testcase classname="znver4.latency" name="POPCNT64rr" />
    <testcase classname="znver4.latency" name="VPADDDYrr">
      <failure message="latency op1-&gt;op0: measured 2.01, model 1.00" type="found">latency op1-&gt;op0: measured 2.01, model 1.00
latency op2-&gt;op0: measured 2.00, model 1.00
class VPADDBYrr_VPADDDYrr_VPADDQYrr_VPADDWYrr

{vex3} vpaddd %ymm14, %ymm8, %ymm9
{vex3} vpaddd %ymm14, %ymm9, %ymm8

pyexegesis measure --mode latency --opcode VPADDDYrr --cpu znver4</failure>
    </testcase>
  </testsuite>
  <testsuite name="znver4.inverse_throughput" tests="5" failures="4" errors="0" skipped="0">
    <testcase classname="znver4.inverse_throughput" name="IMUL64rr">
      <failure message="inverse_throughput: measured 0.34, model 1.00" type="found">inverse_throughput: measured 0.34, model 1.00
class WriteIMul64Reg

imulq %rdx, %rbx
imulq %rdx, %rax
imulq %rdx, %r9
imulq %rdx, %r11
imulq %rdx, %rcx
imulq %rdx, %r10
imulq %rdx, %rsi
imulq %rdx, %rbp
imulq %rdx, %r12
imulq %rdx, %r8
imulq %rdx, %r14
imulq %rdx, %r13
imulq %rdx, %rdi

pyexegesis measure --mode inverse_throughput --opcode IMUL64rr --cpu znver4</failure>
    </testcase>
    <testcase classname="znver4.inverse_throughput" name="ADD64rm">
      <failure message="inverse_throughput: measured 0.25, model 0.33" type="found">inverse_throughput: measured 0.25, model 0.33
class ADD16rm_ADD32rm_ADD64rm_ADD8rm_CMP16rm_CMP32rm_CMP64rm_CMP8rm_SUB16rm_SUB32rm_SUB64rm_SUB8rm_AND16rm_AND32rm_AND8rm_OR16rm_OR32rm_OR8rm_XOR16rm_XOR32rm_XOR8rm

addq (%rbx), %rdx
addq 8(%rbx), %rax
addq 16(%rbx), %r9
addq 24(%rbx), %r11
addq 32(%rbx), %rcx
addq 40(%rbx), %r10
addq 48(%rbx), %rsi
addq 56(%rbx), %rbp
addq 64(%rbx), %r12
addq 72(%rbx), %r8
addq 80(%rbx), %r14
addq 88(%rbx), %r13
addq 96(%rbx), %rdi

pyexegesis measure --mode inverse_throughput --opcode ADD64rm --cpu znver4</failure>
    </testcase>
    <testcase classname="znver4.inverse_throughput" name="MOV64rm">
      <failure message="inverse_throughput: measured 0.25, model 0.33" type="found">inverse_throughput: measured 0.25, model 0.33
class WriteLoad

movq (%rbx), %rdx
movq 8(%rbx), %rax
movq 16(%rbx), %r9
movq 24(%rbx), %r11
movq 32(%rbx), %rcx
movq 40(%rbx), %r10
movq 48(%rbx), %rsi
movq 56(%rbx), %rbp
movq 64(%rbx), %r12
movq 72(%rbx), %r8
movq 80(%rbx), %r14
movq 88(%rbx), %r13

pyexegesis measure --mode inverse_throughput --opcode MOV64rm --cpu znver4</failure>
    </testcase>
    <testcase classname="znver4.inverse_throughput" name="POPCNT64rr">
      <failure message="inverse_throughput: measured 0.17, model 0.25" type="found">inverse_throughput: measured 0.17, model 0.25
class WritePOPCNT

popcntq %rdx, %rbx
popcntq %rdx, %rax
popcntq %rdx, %r9
popcntq %rdx, %r11
popcntq %rdx, %rcx
popcntq %rdx, %r10
popcntq %rdx, %rsi
popcntq %rdx, %rbp
popcntq %rdx, %r12
popcntq %rdx, %r8
popcntq %rdx, %r14
popcntq %rdx, %r13

pyexegesis measure --mode inverse_throughput --opcode POPCNT64rr --cpu znver4</failure>
    </testcase>
    <testcase classname="znver4.inverse_throughput" name="VPADDDYrr" />
  </testsuite>
  <testsuite name="znver4.uops" tests="5" failures="0" errors="0" skipped="0">
    <testcase classname="znver4.uops" name="IMUL64rr" />
    <testcase classname="znver4.uops" name="ADD64rm" />
    <testcase classname="znver4.uops" name="MOV64rm" />
    <testcase classname="znver4.uops" name="POPCNT64rr" />
    <testcase classname="znver4.uops" name="VPADDDYrr" />
  </testsuite>
</testsuites>
