# Which nodes a backward pass needs, and which runs next: of those that are ready, the latest.

cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject

from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.node cimport Node, check_alive, edge_at, output_count
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.objects cimport expect_graph, join_slab, prefetch_earlier

from pyautograd._C.memory.array import SLAB


@cython.final
cdef class Schedule:
    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.targets)
        PyMem_Free(self.heap)

    cdef void push(self, int index) noexcept:
        cdef Ready item = Ready((<Node>PyList_GET_ITEM(self.nodes, index)).sequence_nr, index)
        cdef int place = self.heap_count, parent
        self.ready_count += 1
        if self.ready_count == self.heap_count + 1 or item.sequence_nr > self.stack.sequence_nr:
            self.stack -= 1
            self.stack[0] = item
            return
        self.heap_count += 1
        while place > 0:
            parent = (place - 1) // 2
            if self.heap[parent].sequence_nr >= item.sequence_nr:
                break
            self.heap[place] = self.heap[parent]
            place = parent
        self.heap[place] = item

    cdef int pop(self) noexcept:
        self.ready_count -= 1
        if self.heap_count == 0 or (
            self.ready_count >= self.heap_count and self.stack.sequence_nr >= self.heap.sequence_nr
        ):
            self.stack += 1
            return (self.stack - 1).index
        cdef int index = self.heap[0].index, place = 0, child = 1
        self.heap_count -= 1
        cdef Ready last = self.heap[self.heap_count]
        while child < self.heap_count:
            if child + 1 < self.heap_count and (
                self.heap[child + 1].sequence_nr > self.heap[child].sequence_nr
            ):
                child += 1
            if self.heap[child].sequence_nr <= last.sequence_nr:
                break
            self.heap[place] = self.heap[child]
            place, child = child, 2 * child + 1
        self.heap[place] = last
        return index


seal(Schedule)
join_slab(SLAB)


cdef inline int reserve(
    void** memory, Py_ssize_t* capacity, Py_ssize_t count, size_t size
) except -1:
    if count <= capacity[0]:
        return 0
    cdef void* grown = PyMem_Realloc(memory[0], (2 * count + 8) * size)
    if grown == NULL:
        raise MemoryError()
    memory[0], capacity[0] = grown, 2 * count + 8
    return 0


cdef inline int index_of(Schedule schedule, PyObject* node) noexcept:
    """Valid only while planning, since another pass may then reuse the node's slot."""
    cdef int slot = (<Node>node).slot
    if slot < PyList_GET_SIZE(schedule.nodes) and PyList_GET_ITEM(schedule.nodes, slot) == node:
        return slot
    return -1


cdef int enlist(Schedule schedule, PyObject* node) except -1:
    (<Node>node).slot = PyList_GET_SIZE(schedule.nodes)
    schedule.nodes.append(<object>node)
    prefetch_earlier(node)
    return (<Node>node).slot


cdef inline int visit(Schedule schedule, PyObject* node) except -1:
    cdef int index = index_of(schedule, node)
    return index if index >= 0 else enlist(schedule, node)


cdef int traverse(Schedule schedule, int shallowest) except -1:
    """Number what the roots reach. Nothing here runs Python code, so the slots stay ours."""
    cdef Py_ssize_t index = 0, edges = 0, buffers = 0, entry_capacity = 0, edge_capacity = 0
    cdef PyObject* node
    cdef PyObject* target
    cdef int edge, count
    while True:
        reserve(<void**>&schedule.entries, &entry_capacity, index + 1, sizeof(Entry))
        schedule.entries[index] = Entry(edges, buffers, 0, RUNS)
        if index == PyList_GET_SIZE(schedule.nodes):
            schedule.buffer_count = buffers
            return 0  # the extra entry marks where the last node's edges and buffers end
        node = PyList_GET_ITEM(schedule.nodes, index)
        if (<Node>node).layouts is None:
            check_alive(<Node>node)
        buffers += output_count(<Node>node) if type((<Node>node).layouts) is tuple else 1
        count = (<Node>node).edge_count
        reserve(<void**>&schedule.targets, &edge_capacity, edges + count, sizeof(int))
        for edge in range(count):
            target = edge_at(<Node>node, edge)
            if <object>target is None or (<Node>target).depth < shallowest:
                schedule.targets[edges + edge] = -1
            else:
                schedule.targets[edges + edge] = visit(schedule, target)
        edges += count
        index += 1


cdef void count_pending(Schedule schedule) noexcept:
    cdef Py_ssize_t edge
    for edge in range(schedule.entries[len(schedule.nodes)].first_edge):
        if schedule.targets[edge] >= 0:
            schedule.entries[schedule.targets[edge]].pending += 1


cdef void keep_what_inputs_need(Schedule schedule) noexcept:
    """Set RUNS on the nodes that lead to one with a role, and cut the edges to all others."""
    cdef Entry* entries = schedule.entries
    cdef Ready* order = schedule.heap  # not yet in use
    cdef int count = 0, done = 0, index, target
    cdef Py_ssize_t edge
    count_pending(schedule)
    for index in range(len(schedule.nodes)):
        if entries[index].pending == 0:
            order[count].index, count = index, count + 1
    while done < count:
        index, done = order[done].index, done + 1
        for edge in range(entries[index].first_edge, entries[index + 1].first_edge):
            target = schedule.targets[edge]
            if target >= 0:
                entries[target].pending -= 1
                if entries[target].pending == 0:
                    order[count].index, count = target, count + 1
    for done in reversed(range(count)):
        index = order[done].index
        for edge in range(entries[index].first_edge, entries[index + 1].first_edge):
            target = schedule.targets[edge]
            if target >= 0 and entries[target].role:
                entries[index].role |= RUNS
            else:
                schedule.targets[edge] = -1


cdef Schedule plan(list roots, list inputs, bint accumulate, list indices):
    """Edges are tuples that start with a node. `indices` gets each root's and input's, or -1."""
    cdef Schedule schedule = Schedule.__new__(Schedule)
    cdef int shallowest = 0, index
    cdef Py_ssize_t capacity = 0
    cdef tuple edge
    schedule.nodes = []
    if inputs:
        shallowest = min([(<Node>edge[0]).depth for edge in inputs])
    for edge in roots:
        indices.append(visit(schedule, <PyObject*>edge[0]))
    traverse(schedule, shallowest)
    reserve(<void**>&schedule.heap, &capacity, len(schedule.nodes) + 1, sizeof(Ready))
    schedule.stack = schedule.heap + len(schedule.nodes) + 1
    expect_graph(len(schedule.nodes))
    if inputs is not None:
        for index in range(len(schedule.nodes)):
            schedule.entries[index].role = 0
        for edge in inputs:
            index = index_of(schedule, <PyObject*>edge[0])
            indices.append(index)
            if index >= 0:
                schedule.entries[index].role |= (
                    RUNS if accumulate and type(edge[0]) is AccumulateGrad else CAPTURED
                )
        keep_what_inputs_need(schedule)
    count_pending(schedule)
    for index in range(min(len(roots), len(schedule.nodes))):  # an edge leads to every other
        if schedule.entries[index].role and schedule.entries[index].pending == 0:
            schedule.push(index)
    return schedule
