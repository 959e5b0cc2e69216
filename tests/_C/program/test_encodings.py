"""The register allocator and both instruction sets, against the interpreter, on random traces."""

import math
import os
import struct

import numpy as np
import pytest
import unicorn
from unicorn import arm64_const as arm

from pyautograd._C.program.interpreter import _assemble_operations, _run_region, host

F32, F64, F32X4, F64X2, F32X8, F64X4 = range(6)
STABLE, INDEXED = 2, 4
CONSTANTS, FORWARD, BACKWARD, INPUT, OUTPUT = range(5)
SLOT_BYTES, FAR = 1 << 17, 70_000
SPECIAL = [0.0, -0.0, 1.0, math.inf, -math.inf, math.nan, 1e-40, 1e-310]


def size_of(kind):
    return 4 << kind if kind <= F64 else 8 << (kind >> 1)


class Trace:
    def __init__(self):
        self.rows, self.regions, self.start = [], [], 1

    def add(self, name, kind, a=0, b=0, c=0, flags=0):
        self.rows.append((name, kind, flags, a, b, c))
        return len(self.rows) << 2

    def close(self, slot, pinned=0):
        self.regions.append((self.start, len(self.rows) + 1, slot, pinned))
        self.start = len(self.rows) + 1

    def assemble(self, target, buffers=2):
        addresses = [(INPUT + number) << 44 for number in range(buffers)]
        return _assemble_operations(self.rows, self.regions, addresses, (0, 0, 0), target)


def random_operation(trace, rng, kind, pick):
    choice = rng.integers(10)
    if choice < 5:
        return trace.add(str(rng.choice(["ADD", "SUB", "MUL", "DIV"])), kind, pick(), pick())
    if choice < 7:
        return trace.add("FMA", kind, pick(), pick(), pick())
    if choice == 7:
        return trace.add("SQRT", kind, pick())
    masks = [trace.add(str(name), kind, pick(), pick()) for name in rng.choice(COMPARISONS, 2)]
    mask = trace.add(str(rng.choice(["AND", "ANDNOT", "OR", "XOR"])), kind, *masks)
    if choice == 8:
        return trace.add("ANDNOT", kind, mask, pick())
    return trace.add("SELECT", kind, mask, pick(), pick())


COMPARISONS = ["EQ", "NE", "LT", "LE"]


def straight_trace(seed, element, widest):
    """Four regions, with more live values than registers. Every value is stored."""
    rng, trace = np.random.default_rng(seed), Trace()
    kinds = list(range(element, widest + 1, 2))
    values, stored = [], 0

    def load(kind):
        offset = size_of(element) * int(rng.integers(64)) + FAR * int(rng.integers(2))
        return trace.add("LOAD", kind, 0, 0, offset, STABLE * int(rng.integers(2)))

    def pick(kind):
        wide = [each for each in values[-int(rng.choice([3, 40, 400])) :] if each[1] >= kind]
        if not wide or rng.random() < 0.25:
            return load(kind)
        ref, own = wide[rng.integers(len(wide))]
        spare_lanes = (size_of(own) - size_of(kind)) // size_of(element)
        return ref + int(rng.integers(min(spare_lanes, 3) + 1))

    for slot in (FORWARD, FORWARD, BACKWARD, BACKWARD):
        for _ in range(100):
            kind, choice = int(rng.choice(kinds)), rng.integers(12)
            if kind > F64 and choice == 0:
                made = trace.add("SPLAT", kind, pick(element))
            elif kind in (F64X2, F64X4) and choice == 1:
                made = trace.add("JOIN", kind, pick(kind - 2), pick(kind - 2))
            elif kind <= F64 and choice == 0:
                made = trace.add("CONVERT", kind, trace.add("CONVERT", kind ^ 1, pick(kind)))
            elif kind <= F64 and choice == 1:
                made = trace.add("CALL", kind, pick(kind), pick(kind))
            elif kind <= F64 and choice == 2:
                packed = struct.pack("<d" if kind else "<f4x", rng.normal())
                made = trace.add("CONST", kind, 0, *struct.unpack("<II", packed))
            else:
                made = random_operation(trace, rng, kind, lambda kind=kind: pick(kind))
            values.append((made, kind))
            trace.add("STORE", kind, made, 1, stored)
            stored += size_of(kind)
        trace.close(slot)
    return trace


def loop_trace(seed, element, widest, streams):
    """A vector loop and a scalar one, which read all streams but the last and write that."""
    trace = Trace()
    for kind in (widest - 1 + element, element):
        rng = np.random.default_rng(seed)
        trace.add("LOOP", kind)
        values = [trace.add("LOAD", kind, 0, each, 0, INDEXED) for each in range(streams - 1)]
        uniform = trace.add("LOAD", element, 0, 0, 0, STABLE)
        values.append(uniform if kind == element else trace.add("SPLAT", kind, uniform))
        pick = lambda rng=rng, values=values: values[rng.integers(len(values))]
        for _ in range(40):
            values.append(random_operation(trace, rng, kind, pick))
        total = values[0]
        for value in values[1:]:
            is_number = trace.add("EQ", kind, value, value)
            total = trace.add("ADD", kind, total, trace.add("AND", kind, is_number, value))
        trace.add("STORE", kind, total, streams - 1, 0, INDEXED)
        trace.add("END", kind)
    trace.close(FORWARD, INPUT + streams)
    return trace


def fresh_slots(code, element, buffers, special):
    rng = np.random.default_rng(0)
    slots = [bytearray(code.constants.ljust(SLOT_BYTES, b"\0"))]
    for _ in range(2 + buffers):
        numbers = rng.uniform(0.5, 2, SLOT_BYTES // size_of(element))
        if special:
            numbers[::5] = rng.choice(SPECIAL, len(numbers[::5]))
        slots.append(bytearray(numbers.astype("fd"[element]).tobytes()))
    return slots


def run_here(code, slots, nbytes):
    return [_run_region(code, entry, slots, nbytes) for entry in code.entries]


def run_emulated(code, slots, nbytes, element=F64):
    """Runs AArch64 code. A call lands on unmapped memory, and is answered as `pow` would."""
    code_at, bases_at, stack_at, done_at, slots_at = (n << 24 for n in range(1, 6))
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    cpu.reg_write(arm.UC_ARM64_REG_CPACR_EL1, 3 << 20)
    cpu.mem_map(code_at, 1 << 20)
    cpu.mem_write(code_at, bytes(code))
    for address in (bases_at, stack_at, done_at):
        cpu.mem_map(address, 4096)
    for number, memory in enumerate(slots):
        cpu.mem_map(slots_at + (number << 20), SLOT_BYTES)
        cpu.mem_write(slots_at + (number << 20), bytes(memory))
        cpu.mem_write(bases_at + 8 * number, struct.pack("<Q", slots_at + (number << 20)))
    kept = {arm.UC_ARM64_REG_X19 + n: 100 + n for n in range(10)}
    kept |= {arm.UC_ARM64_REG_D8 + n: 200 + n for n in range(8)}
    kept[arm.UC_ARM64_REG_SP] = stack_at + 4096
    statuses = []
    for entry in code.entries:
        arguments = {arm.UC_ARM64_REG_X0: bases_at, arm.UC_ARM64_REG_X1: nbytes}
        for register, value in {**kept, **arguments, arm.UC_ARM64_REG_LR: done_at}.items():
            cpu.reg_write(register, value)
        at = code_at + entry
        while at != done_at:
            try:
                cpu.emu_start(at, done_at)
                at = done_at
            except unicorn.UcError as error:
                assert error.errno == unicorn.UC_ERR_FETCH_UNMAPPED
                at = answer_call(cpu, element)
        assert {register: cpu.reg_read(register) for register in kept} == kept
        statuses.append(cpu.reg_read(arm.UC_ARM64_REG_X0))
    for number, memory in enumerate(slots):
        memory[:] = cpu.mem_read(slots_at + (number << 20), SLOT_BYTES)
    return statuses


def answer_call(cpu, element):
    trace, size = Trace(), size_of(element)
    x, y = (trace.add("LOAD", element, 0, 0, offset) for offset in (0, 16))
    trace.add("STORE", element, trace.add("CALL", element, x, y), 0, 0)
    trace.close(FORWARD)
    memory = bytearray().join(
        cpu.reg_read(arm.UC_ARM64_REG_Q0 + n).to_bytes(16, "little") for n in range(2)
    )
    run_here(trace.assemble("interpreter"), [bytearray(64)] * 2 + [bytearray(8), memory], 0)
    for n in [*range(8), *range(16, 32)]:
        cpu.reg_write(arm.UC_ARM64_REG_Q0 + n, 12345)
    for n in range(18):
        cpu.reg_write(arm.UC_ARM64_REG_X0 + n, 0)
    cpu.reg_write(arm.UC_ARM64_REG_Q0, int.from_bytes(memory[:size], "little"))
    return cpu.reg_read(arm.UC_ARM64_REG_LR)


def outcome(trace, target, element, buffers=2, nbytes=0, special=False):
    """The statuses, and the bits of the last buffer with one kind of NaN."""
    code = trace.assemble(target, buffers)
    slots = fresh_slots(code, element, buffers, special)
    if target == "aarch64":
        statuses = run_emulated(code, slots, nbytes, element)
    else:
        statuses = run_here(code, slots, nbytes)
    numbers = np.frombuffer(slots[-1], "fd"[element])
    return statuses, np.where(np.isnan(numbers), np.nan, numbers).tobytes()


NO_CODE = pytest.mark.skipif(host() == "interpreter", reason="no machine code runs here")
TARGETS = [
    pytest.param(None, F64X4 if host() == "x86-64" else F64X2, id="host", marks=NO_CODE),
    pytest.param("aarch64", F64X2, id="emulated"),
]
ELEMENTS = pytest.mark.parametrize("element", [F32, F64], ids=["float32", "float64"])


@ELEMENTS
@pytest.mark.parametrize(("target", "widest"), TARGETS)
@pytest.mark.parametrize("seed", range(6))
def test_straight_code_gives_the_interpreters_bits(seed, target, widest, element):
    trace = straight_trace(seed, element, widest)
    ours, expected = (outcome(trace, t, element, special=seed % 2) for t in (target, "interpreter"))
    assert ours == expected


@ELEMENTS
@pytest.mark.parametrize(("target", "widest"), TARGETS)
@pytest.mark.parametrize(("count", "streams"), [(0, 2), (1, 3), (3, 9), (8, 4), (37, 18)])
def test_loops_give_the_interpreters_bits(count, streams, target, widest, element):
    trace, nbytes = loop_trace(count, element, widest, streams), count * size_of(element)
    ours, expected = (outcome(trace, t, element, streams, nbytes) for t in (target, "interpreter"))
    assert ours == expected
    untouched = outcome(trace, "interpreter", element, streams, 0)[1]
    assert ours[1][nbytes:] == untouched[nbytes:] and (ours[1] != untouched or not count)


@ELEMENTS
@pytest.mark.parametrize("target", ["interpreter", "aarch64", pytest.param(None, marks=NO_CODE)])
def test_an_exit_returns_its_status(target, element):
    trace = Trace()
    for name, status in [("NE", 1), ("EQ", 1), ("LE", 2)]:
        x = trace.add("LOAD", element, 0, 0, 0)
        trace.add("EXIT", element, trace.add(name, element, x, x), 0, status)
        trace.close(FORWARD)
    assert outcome(trace, target, element)[0] == [0, 1, 2]


MACHINES = {
    "x86-64": ("CS_ARCH_X86", "CS_MODE_64", F64X4),
    "aarch64": ("CS_ARCH_ARM64", "CS_MODE_ARM", F64X2),
}


def disassembled(trace, target, buffers=2):
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("capstone loads its library in a way that AddressSanitizer refuses")
    import capstone

    code = trace.assemble(target, buffers)
    machine = [getattr(capstone, name) for name in MACHINES[target][:2]]
    found = list(capstone.Cs(*machine).disasm_lite(bytes(code), 0))
    assert sum(size for _, size, _, _ in found) == len(bytes(code))
    return [
        f"{name} {operands}".strip() for at, _, name, operands in found if at >= code.entries[0]
    ]


@ELEMENTS
@pytest.mark.parametrize("target", MACHINES)
def test_every_byte_disassembles(target, element):
    widest = MACHINES[target][2]
    assert disassembled(straight_trace(0, element, widest), target)[-1] == "ret"
    assert disassembled(loop_trace(0, element, widest, 18), target, 18)[-1] == "ret"


@pytest.mark.parametrize(
    ("name", "kind", "x86", "aarch64"),
    [
        ("ADD", F32, "vaddss xmm0, xmm1, xmm0", "fadd s0, s0, s1"),
        ("SUB", F64, "vsubsd xmm0, xmm0, xmm1", "fsub d0, d0, d1"),
        ("DIV", F32X4, "vdivps xmm0, xmm0, xmm1", "fdiv v0.4s, v0.4s, v1.4s"),
        ("MUL", F64X2, "vmulpd xmm0, xmm1, xmm0", "fmul v0.2d, v0.2d, v1.2d"),
        ("LT", F64, "vcmpltsd xmm0, xmm0, xmm1", "fcmgt d0, d1, d0"),
        ("ANDNOT", F64, "vandnps xmm0, xmm0, xmm1", "bic v0.16b, v1.16b, v0.16b"),
    ],
)
def test_an_operation_is_one_instruction(name, kind, x86, aarch64):
    trace = Trace()
    x, y = (trace.add("LOAD", kind, 0, 0, offset) for offset in (0, 32))
    trace.add("STORE", kind, trace.add(name, kind, x, y), 1, 0)
    trace.close(FORWARD)
    assert x86 in disassembled(trace, "x86-64") and aarch64 in disassembled(trace, "aarch64")
