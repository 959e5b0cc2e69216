# cython: boundscheck=False, wraparound=False
"""Which nodes a backward pass needs, and which runs next: of those that are ready, the latest."""

cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject

from pyautograd._C.graph.history cimport AccumulateGrad
from pyautograd._C.graph.node cimport Node, check_alive, edge_at, output_count
from pyautograd._C.memory.cpython cimport seal


@cython.final
cdef class Schedule:
    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.targets)
        PyMem_Free(self.heap)

    cdef void push(self, int index) noexcept:
        cdef Ready item = Ready((<Node>PyList_GET_ITEM(self.nodes, index)).sequence_nr, index)
        cdef int place = self.ready_count, parent
        self.ready_count += 1
        while place > 0:
            parent = (place - 1) // 2
            if self.heap[parent].sequence_nr >= item.sequence_nr:
                break
            self.heap[place] = self.heap[parent]
            place = parent
        self.heap[place] = item

    cdef int pop(self) noexcept:
        cdef int index = self.heap[0].index, place = 0, child = 1
        self.ready_count -= 1
        cdef Ready last = self.heap[self.ready_count]
        while child < self.ready_count:
            if child + 1 < self.ready_count and (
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


cdef inline int visit(Schedule schedule, PyObject* node) except -1:
    cdef int index = index_of(schedule, node)
    if index < 0:
        index = (<Node>node).slot = len(schedule.nodes)
        schedule.nodes.append(<object>node)
    return index


cdef int traverse(Schedule schedule, int shallowest) except -1:
    """Number what the roots reach. Nothing here runs Python code, so the slots stay ours."""
    cdef Py_ssize_t index = 0, edges = 0, entry_capacity = 0, edge_capacity = 0
    cdef Node node
    cdef PyObject* target
    cdef int edge
    while True:
        reserve(<void**>&schedule.entries, &entry_capacity, index + 1, sizeof(Entry))
        schedule.entries[index] = Entry(edges, schedule.buffer_count, 0, RUNS)
        if index == len(schedule.nodes):
            return 0  # the extra entry marks where the last node's edges and buffers end
        node = <Node>schedule.nodes[index]
        if node.layouts is None:
            check_alive(node)
        schedule.buffer_count += output_count(node)
        reserve(<void**>&schedule.targets, &edge_capacity, edges + node.edge_count, sizeof(int))
        for edge in range(node.edge_count):
            target = edge_at(node, edge)
            if <object>target is None or (<Node>target).depth < shallowest:
                schedule.targets[edges] = -1
            else:
                schedule.targets[edges] = visit(schedule, target)
            edges += 1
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
    for index in range(len(schedule.nodes)):
        if schedule.entries[index].role and schedule.entries[index].pending == 0:
            schedule.push(index)
    return schedule
