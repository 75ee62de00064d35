<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pyexegesis" tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="planted.latency" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="planted.latency" name="IMUL64rr">
      <failure message="latency op1-&gt;op0: measured 3.01, model 9.00; model moved: 3.00 -&gt; 9.00" type="new">latency op1-&gt;op0: measured 3.01, model 9.00; model moved: 3.00 -&gt; 9.00
latency op1-&gt;EFLAGS.CF: measured 3.00, model 9.00; model moved: 3.00 -&gt; 9.00
latency op1-&gt;EFLAGS.OF: measured 2.99, model 9.00; model moved: 3.00 -&gt; 9.00
latency op2-&gt;op0: measured 2.99, model 9.00; model moved: 3.00 -&gt; 9.00
latency op2-&gt;EFLAGS.CF: measured 2.99, model 9.00; model moved: 3.00 -&gt; 9.00
latency op2-&gt;EFLAGS.OF: measured 3.00, model 9.00; model moved: 3.00 -&gt; 9.00
class WriteIMul

imulq %rdx, %rbx

pyexegesis measure --mode latency --opcode IMUL64rr --cpu planted --model /srv/lab/planted.model</failure>
    </testcase>
    <testcase classname="planted.latency" name="ADD64rr" />
  </testsuite>
</testsuites>
