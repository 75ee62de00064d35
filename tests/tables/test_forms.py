"""Opcodes by mnemonic and form, and the ends of paths as the assembly reads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyexegesis.api.measure import measure
from pyexegesis.api.opcodes import find_opcodes
from pyexegesis.api.predict import predict
from pyexegesis.code.selection import opcodes_by_form
from pyexegesis.codec.forms import load_forms
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES
from pyexegesis.tables import load_isa


def meant(form, cpu):
    return [record["opcode"] for record in predict(form=form, cpu=cpu)]


@pytest.mark.parametrize(
    ("form", "opcodes"),
    [
        ("pdep", "PDEP32rm PDEP32rr PDEP64rm PDEP64rr"),
        ("div r64", "DIV64r"),
        ("div r64; mul r64", "DIV64r MUL64r"),
        ("cqo, cdq", "CQO CDQ"),
        ("vpermb zmm, zmm, zmm", "VPERMBZrr"),
        ("vpermb zmm0,zmm1,zmm2", "VPERMBZrr"),
        ("VPERMB (ZMM, ZMM, M512)", "VPERMBZrm"),
        ("vpermb %zmm2, %zmm1, %zmm0 {%k1}", "VPERMBZrrk"),
        ("vaddps zmm{k1}{z}, zmm, [rax]{1to16}", "VADDPSZrmbkz"),
        ("imul r64, r/m64", "IMUL64rm IMUL64rr"),
        ("mov r64, qword ptr [rax+8]", "MOV64rm"),
        ("addq %rax, (%rbx)", "ADD64mr"),
        ("lock add m64, r64", "LOCK_ADD64mr"),
        ("shl r64, cl", "SHL64rCL"),
        ("imul r8", "IMUL8r"),
        ("imul r8, r9", "IMUL64rr"),
        ("cmovne r64, r64", "CMOV64rr"),
        ("vpgatherdd zmm", "VPGATHERDDZrm"),
    ],
)
def test_x86_forms(form, opcodes):
    assert meant(form, "znver4") == opcodes.split()


@pytest.mark.parametrize(
    ("form", "opcode"),
    [
        ("udiv x, x, x", "UDIVXr"),
        ("UDIV <Wd>, <Wn>, <Wm>", "UDIVWr"),
        ("mul x, x, x", "MADDXrrr"),
        ("add x0, x1, x2, lsl #2", "ADDXrs"),
        ("ldr x, [x]", "LDRXui"),
        ("ldr x, [x], #8", "LDRXpost"),
        ("fmla Vd.4S, Vn.4S, Vm.S[1]", "FMLAv4i32_indexed"),
        ("add z.s, p/m, z.s, z.s", "ADD_ZPmZ_S"),
        ("csel x,x,x,ne", "CSELXr"),
    ],
)
def test_aarch64_forms(form, opcode):
    assert meant(form, "neoverse-v2") == [opcode]


@pytest.mark.parametrize("arch", ARCHES)
def test_an_opcodes_own_form_finds_it(arch):
    forms = {name: load_forms(arch).form(name) for name in load_isa(arch).opcode_names[::41]}
    for name, form in forms.items():
        if form:
            assert name in opcodes_by_form([str(form)], arch)[str(form)], form


def test_opcodes_lists_a_form_whether_or_not_the_cpu_has_it():
    found = find_opcodes(form="div r64", cpu="haswell")
    assert [(each["form"], each["supported"]) for each in found] == [
        ("div r64", True),
        ("{evex} div r64", False),
    ]


def test_a_form_that_the_cpu_lacks_is_an_error_as_a_name_is():
    run = measure("latency", form="vpermb zmm, zmm, zmm", cpu="haswell", dry_run=True)
    assert [record.status for record in run] == ["unsupported"]
    assert len(run.unmeasured) == 1


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("div xmm", "there are: div m8; div r8"),
        ("div foo", "no opcode has the form 'div foo'"),
        ("pdepp", "did you mean pdep"),
        (" ; ", "--form is empty"),
        ("add " + "r64, " * 100, "limit"),
    ],
)
def test_a_wrong_form_is_explained(form, message):
    with pytest.raises(InputError, match=message):
        meant(form, "znver4")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(ARCHES), st.text("rxm0864k{}[]()%$#/*\\.,;+ é", max_size=12))
def test_any_text_gives_opcodes_or_a_message(arch, operands):
    try:
        assert all(opcodes_by_form([f"adc {operands}"], arch).values())
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("arch", "opcode", "ends", "example", "shown"),
    [
        ("x86_64", "VADDPSYrr", "op2 op0", "vaddps %ymm2, %ymm1, %ymm0", "ymm2 -> ymm0"),
        ("x86_64", "VADDPSYrm", "op2.base op0", "vaddps (%rax), %ymm1, %ymm0", "address -> ymm0"),
        ("x86_64", "ADC64rr", "EFLAGS.CF op0", "adcq %rcx, %rax", "flags.CF -> rax"),
        ("x86_64", "MUL64r", "op0 RDX", "mulq %rcx", "rcx -> rdx"),
        ("aarch64", "FMLAv4f32", "op3 op0", "fmla v0.4s, v1.4s, v2.4s", "v2 -> v0"),
        ("aarch64", "LDRXpre", "op2.base op0", "ldr x1, [x0, #0]!", "address -> x0"),
    ],
)
def test_a_path_names_the_operands_of_the_example(arch, opcode, ends, example, shown):
    forms = load_forms(arch)
    assert (forms.example(opcode), forms.path(opcode, *ends.split())) == (example, shown)
