# Note [The tape]
# Most operators of a long function are plain: their operands are earlier results, inputs or
# numbers. Those are kept in flat arrays, with no Python object for each. A tensor is a slot, and
#
#     a = x * 2        mul   operands (0, ~0)   result 1        (~0 is numbers[0])
#     a[0] = y         select operands (1)      result 2
#                      write operands (2, 3)
#
# A run of records is a Block, which is one node of the graph. Slots 0 and 3 are GIVEN: they are the
# inputs of that node. A slot gets a `Value` only if Python asks for it, and is then an output.

cdef enum:  # Slot.flags
    NEEDS_GRAD = 1
    GIVEN = 2
    ESCAPES = 4

cdef enum:  # Record.flags
    GRAD_ENABLED = 1
    SEVERAL = 2
    IS_VIEW = 4
    FIRST_DOOMED = 8  # and the next two bits, for the next two operands

cdef enum:
    MOST_DOOMED = 3
    SIGNAL_PERIOD = 4096  # records


cdef struct Slot:
    Py_ssize_t offset
    uint32_t storage
    int last_use  # a record
    int flags


cdef struct Record:  # its operands and results end where those of the next record start
    int first_operand
    int first_result
    int result_count
    int flags


cdef struct Column:
    char* data
    Py_ssize_t capacity  # in bytes


cdef int reserve(Column* column, Py_ssize_t nbytes) except -1:
    """Make room for `nbytes` in all. New room is zero."""
    if nbytes <= column.capacity:
        return 0
    nbytes += nbytes // 2 + 256
    cdef char* data = <char*>PyMem_Realloc(column.data, nbytes)
    if data == NULL:
        raise MemoryError()
    memset(data + column.capacity, 0, nbytes - column.capacity)
    column.data, column.capacity = data, nbytes
    return 0


@cython.final
cdef class Tape:
    """Operators and writes, in flat arrays. See Note [The tape]."""

    cdef Column slots, records, operands
    cdef int operand_count
    cdef list layouts  # of each slot
    cdef list ops      # of each record; None for a write
    cdef list params
    cdef list numbers
    cdef readonly dict values  # slot -> Value, for those that have one
    cdef readonly set overwritten  # the storages that arrays write to

    def __cinit__(self):
        self.layouts, self.ops, self.params, self.numbers = [], [], [], []
        self.values, self.overwritten = {}, set()

    def __dealloc__(self):
        PyMem_Free(self.slots.data)
        PyMem_Free(self.records.data)
        PyMem_Free(self.operands.data)

    cdef inline Slot* slot(self, int index) noexcept:
        return <Slot*>self.slots.data + index

    cdef inline Record* record(self, int index) noexcept:
        return <Record*>self.records.data + index

    cdef inline int operand(self, int index) noexcept:
        return (<int*>self.operands.data)[index]

    cdef int add_slot(self, Tensor tensor, int flags) except -1:
        cdef int index = len(self.layouts)
        cdef Array storage = storage_of(tensor.array)
        reserve(&self.slots, (index + 1) * sizeof(Slot))
        self.layouts.append(tensor.array.layout)
        self.slot(index)[0] = Slot(
            tensor.array.data - storage.data, storage.stamp >> 32, -1,
            flags | NEEDS_GRAD * (tensor.flags & REQUIRES_GRAD != 0),
        )
        return index

    cdef inline bint is_overwritten(self, int slot) except -1:
        return slot >= 0 and self.slot(slot).storage in self.overwritten

    cdef bint is_doomed(self, int index, int position) except -1:
        """Whether an operator must save a copy of this operand, which a write will change."""
        cdef Record* record = self.record(index)
        if position < MOST_DOOMED and record.flags & FIRST_DOOMED << position:
            return True
        return len(self.overwritten) > 0 and not record.flags & IS_VIEW and (
            self.is_overwritten(self.operand(record.first_operand + position))
        )

    cdef bint results_overwritten(self, int index) except -1:
        cdef Record* record = self.record(index)
        cdef int slot
        if self.overwritten and not record.flags & IS_VIEW:
            for slot in range(record.first_result, record.first_result + record.result_count):
                if self.is_overwritten(slot):
                    return True
        return False

    def describe(self, int slot):
        """What `describe` gave for the tensor of this slot."""
        cdef Layout layout = self.layouts[check_slot(self, slot)]
        cdef Slot* facts = self.slot(slot)
        return (
            layout.sizes(), dtype_of(layout.dtype_code), facts.flags & NEEDS_GRAD != 0, layout,
            facts.storage, facts.offset,
        )

    def new_registers(self):
        """What the blocks of one run share."""
        return [None] * len(self.layouts)


cdef int check_slot(Tape tape, int slot) except -1:
    if not 0 <= slot < len(tape.layouts):
        raise IndexError(f"the tape has no slot {slot}")
    return slot


@cython.final
cdef class Block:
    """A run of a tape's records."""

    cdef readonly Tape tape
    cdef int start, stop
    cdef readonly int first_slot
    cdef readonly list input_slots
    cdef list output_slots
    cdef readonly set written  # storages

    def __cinit__(self, Tape tape not None):
        self.tape, self.first_slot = tape, len(tape.layouts)
        self.start = self.stop = len(tape.ops)
        self.input_slots, self.output_slots, self.written = [], [], set()

    def __len__(self):
        return self.stop - self.start

    def add_output(self, int slot):
        self.tape.slot(check_slot(self.tape, slot)).flags |= ESCAPES
        self.output_slots.append(slot)

    def run(self, list registers not None, inputs):
        """Repeat the records through dispatch, and return the outputs."""
        cdef Tape tape = self.tape
        cdef ThreadState state = current()
        cdef bint outside = state.grad_enabled
        cdef int index, slot
        for slot, tensor in zip(self.input_slots, inputs):
            registers[slot] = <Tensor?>tensor
        try:
            for index in range(self.start, self.stop):
                if index % SIGNAL_PERIOD == 0:
                    PyErr_CheckSignals()
                state.grad_enabled = outside and tape.record(index).flags & GRAD_ENABLED != 0
                repeat(tape, index, registers, state.grad_enabled)
        finally:
            state.grad_enabled = outside
        outputs = tuple([registers[slot] for slot in self.output_slots])
        for slot in self.output_slots:
            if tape.slot(slot).last_use < self.stop:
                registers[slot] = None
        return outputs

    def records(self):
        """For each: the operator or None, its params, its operands (slots, or the tensors of
        numbers), its results' slots, and an `Operation`'s `grad_enabled`, `inplace_target`,
        `results_overwritten` and `several`."""
        cdef Tape tape = self.tape
        cdef Record record
        cdef int index, count
        cdef list found = []
        for index in range(self.start, self.stop):
            record = tape.record(index)[0]
            count = tape.record(index + 1).first_operand - record.first_operand
            slots = [tape.operand(record.first_operand + each) for each in range(count)]
            is_op = tape.ops[index] is not None
            found.append((
                tape.ops[index], tape.params[index],
                [slot if slot >= 0 else tape.numbers[~slot] for slot in slots],
                range(record.first_result, record.first_result + record.result_count),
                record.flags & GRAD_ENABLED != 0,
                tuple([each for each in range(count) if is_op and tape.is_doomed(index, each)]),
                tape.results_overwritten(index), record.flags & SEVERAL != 0,
            ))
        return found

    def computes_from(self, set storages not None):
        """Whether a gradient passes through the last contents of any of these storages.

        It looks backward, and removes from the set those that it finds written.
        """
        cdef Tape tape = self.tape
        cdef Record* record
        cdef int index, each, slot
        for index in reversed(range(self.start, self.stop)):
            record = tape.record(index)
            if tape.ops[index] is None:
                storages.discard(tape.slot(tape.operand(record.first_operand)).storage)
            elif record.flags & IS_VIEW or not (
                record.result_count > 1 or tape.slot(record.first_result).flags & NEEDS_GRAD
            ):
                continue
            for each in range(record.first_operand, record[1].first_operand):
                slot = tape.operand(each)
                if slot >= 0 and tape.slot(slot).storage in storages:
                    return True
        return False


cdef int repeat(Tape tape, int index, list registers, bint records) except -1:
    cdef Record record = tape.record(index)[0]
    cdef int count = tape.record(index + 1).first_operand - record.first_operand, position, slot
    cdef tuple operands = PyTuple_New(count), results = ()
    op = tape.ops[index]
    for position in range(count):
        slot = tape.operand(record.first_operand + position)
        operand = <Tensor?>(registers[slot] if slot >= 0 else tape.numbers[~slot])
        if operand is None:
            raise RuntimeError("the blocks of a tape must run in order")
        if records and op is not None and tape.is_doomed(index, position):
            operand = operand.clone()
        Py_INCREF(operand)
        PyTuple_SET_ITEM(operands, position, operand)
    if op is None:
        overwrite(<Tensor>operands[0], <Tensor>operands[1], tape.params[index])
    else:
        results = as_results(apply_many(<Op>op, operands, tape.params[index]))
        if records and tape.results_overwritten(index):
            results = tuple([each.clone() for each in results])
    for position in range(record.result_count):
        slot = record.first_result + position
        if tape.slot(slot).last_use > index or tape.slot(slot).flags & ESCAPES:
            registers[slot] = results[position]
    for position in range(count):
        slot = tape.operand(record.first_operand + position)
        if slot >= 0 and tape.slot(slot).last_use == index and not tape.slot(slot).flags & ESCAPES:
            registers[slot] = None
    return 0


cdef class Taping:
    """The fast path of a `Recorder`: it takes plain operators and writes, and passes on the rest.

    `_known` has a slot in place of a Value for each tensor that the tape made.
    """

    cdef public object graph
    cdef public dict _known
    cdef public int _busy
    cdef readonly Tape tape
    cdef readonly dict slot_of  # Value -> slot
    cdef object top             # the graph outside any Function, or None once taping has stopped
    cdef list nodes             # of that graph
    cdef object node            # the last block's
    cdef Block block
    cdef bint node_records      # whether that node has `grad_enabled`
    cdef set untaped            # operators, or None for writes
    cdef Py_ssize_t limit
    cdef uint32_t first_serial
    cdef Column headers         # by serial number: 1 + the first slot with that array header
    cdef bint in_record         # between `enter` and `exit`
    cdef bint finds_operands    # of that record again, by their array headers

    @property
    def hears_saves(self):
        return not (self.in_record and self.finds_operands)

    def __dealloc__(self):
        PyMem_Free(self.headers.data)

    def start_tape(self, set untaped not None, Py_ssize_t limit):
        """Past `limit` operators, `_too_long()` is called and nothing more is recorded."""
        self.tape, self.slot_of, self.untaped, self.limit = Tape(), {}, untaped, limit
        self.top, self.nodes = self.graph, self.graph.nodes
        self.first_serial = number_array(0).stamp >> 32

    cpdef int slot_with_header(self, uint32_t serial):
        """The first slot whose array header has this serial number, or -1."""
        cdef size_t position = <uint32_t>(serial - self.first_serial)
        if position >= self.headers.capacity // sizeof(int):
            return -1
        return (<int*>self.headers.data)[position] - 1

    cdef inline object binding(self, Tensor tensor):
        entry = self._known.get(<size_t><void*>tensor)
        if entry is None or (<tuple?>entry)[0]() is not tensor:
            return None
        return (<tuple>entry)[1]

    cdef bint takes(self, ThreadState state, Op op, tuple operands) except -1:
        if state.modes != OBSERVED or self._busy or self.graph is not self.top:
            return False
        if op is not None and op.traits & (RANDOM | DYNAMIC) or op in self.untaped:
            return False
        if state.inplace_target != NULL and len(operands) > MOST_DOOMED:
            return False
        return len(operands) > 0

    cdef bint add_record(self, ThreadState state, Op op, tuple operands, params) except -1:
        """Start a record, unless a tensor is new to the recording or it shares an ndarray."""
        cdef Tape tape = self.tape
        cdef Tensor tensor
        cdef list bindings = []
        for tensor in operands:
            found = tensor if tensor.array.flags & NUMBER else self.binding(tensor)
            if tensor.array.flags & BORROWED:
                if op is None or op.traits & VIEW:
                    return False
                found = self.value_of(tensor)
            if found is None:
                return False
            bindings.append(found)
        if op is None and (<Tensor>operands[0]).array.flags & NUMBER:
            return False
        if not self.nodes or self.nodes[-1] is not self.node:
            self.block, self.node_records = Block(tape), False
            self.node = self._add_block(self.block)
        if state.grad_enabled and not self.node_records:
            self.node.grad_enabled = self.node_records = True

        cdef int index = len(tape.ops), position, slot
        cdef int flags = GRAD_ENABLED if state.grad_enabled else 0
        reserve(&tape.records, (index + 2) * sizeof(Record))
        reserve(&tape.operands, (tape.operand_count + len(operands)) * sizeof(int))
        self.finds_operands = state.inplace_target == NULL
        for position, tensor in enumerate(operands):
            found = bindings[position]
            if found is tensor:
                slot = ~len(tape.numbers)
                tape.numbers.append(tensor)
            else:
                slot = found if type(found) is int else self.slot_for(found, tensor)
                tape.slot(slot).last_use = index
                self.finds_operands &= self.slot_with_header(tensor.array.stamp >> 32) == slot and (
                    not (tensor.array.flags & BORROWED or memory_flags(tensor.array) & VOLATILE)
                )
            (<int*>tape.operands.data)[tape.operand_count + position] = slot
            if op is not None and counter_of(tensor.array) == state.inplace_target and (
                op.saves[0] | op.saves[1] | op.saves[2]
            ):
                flags |= FIRST_DOOMED << position
        if op is None:
            tensor = operands[0]
            storage = storage_of(tensor.array).stamp >> 32
            self.block.written.add(storage)
            if memory_flags(tensor.array) & KEEPS_SAVES:
                tape.overwritten.add(storage)
        tape.record(index)[0] = Record(tape.operand_count, len(tape.layouts), 0, flags)
        tape.operand_count += len(operands)
        tape.record(index + 1).first_operand = tape.operand_count
        tape.ops.append(op)
        tape.params.append(params)
        self.block.stop = index + 1
        return True

    cdef int slot_for(self, value, Tensor tensor) except -1:
        """The slot of a Value, which becomes an input of the block unless the tape made it."""
        found = self.slot_of.get(value)
        if found is None:
            found = self.slot_of[value] = self.tape.add_slot(tensor, GIVEN)
            self.tape.values[found] = value
        cdef Slot* slot = self.tape.slot(check_slot(self.tape, found))
        if slot.flags & GIVEN and slot.last_use < self.block.start:
            self.block.input_slots.append(found)
            self.node.inputs.append(value)
        return found

    cdef int add_results(self, result) except -1:
        cdef Tape tape = self.tape
        cdef Record* record = tape.record(len(tape.ops) - 1)
        cdef Tensor tensor
        cdef int slot, source = tape.operand(record.first_operand)
        cdef uint32_t position
        for tensor in as_results(result):
            slot = tape.add_slot(tensor, 0)
            record.result_count += 1
            self._known[<size_t><void*>tensor] = PyWeakref_NewRef(tensor, None), slot
            position = <uint32_t>(tensor.array.stamp >> 32) - self.first_serial
            if position < 1 << 30:  # else the header is older than the recording
                reserve(&self.headers, (position + 1) * sizeof(int))
                if (<int*>self.headers.data)[position] == 0:
                    (<int*>self.headers.data)[position] = slot + 1
        if type(result) is tuple:
            record.flags |= SEVERAL
        if record.result_count == 0 or (
            source >= 0 and record[1].first_operand == record.first_operand + 1
            and tape.slot(source).storage == tape.slot(record.first_result).storage
        ):
            record.flags |= IS_VIEW
        return 0

    def enter(self, kind, subject, inputs, params):
        cdef ThreadState state = current()
        if self.top is None:
            return None
        if len(self.tape.ops) + len(self.nodes) >= self.limit:
            self.top = None
            self._busy += 1
            return self._too_long()
        if (kind == "op" or kind == "write") and self.takes(state, subject, inputs) and (
            self.add_record(state, subject, inputs, params)
        ):
            self._busy, self.in_record = 1, True
            return self
        return super(Taping, self).enter(kind, subject, inputs, params)

    def exit(self, token, result, error):
        if token is not self or not self.in_record:
            return super(Taping, self).exit(token, result, error)
        self._busy -= 1
        self.in_record = False
        if error is not None:
            self.omit("it catches an operator's error")
        elif self.tape.ops[-1] is not None:
            self.add_results(result)

    def saved(self, SavedVariable saved not None, Tensor tensor not None):
        """Note only what `unpacked` could not find again by its array header."""
        if self.top is None:
            return
        if not current().modes & SAVE_HOOKS:
            if saved.original is tensor or tensor.flags & WRAPPED:
                return
            found = self.binding(tensor)
            if found is None and self.in_record or (
                type(found) is int and self.slot_with_header(tensor.array.stamp >> 32) == found
            ):
                return
        super(Taping, self).saved(saved, tensor)

    def node_created(self, node):
        pass
