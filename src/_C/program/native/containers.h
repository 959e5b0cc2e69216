/* A growing array and a hash table. A failed allocation is noted, to be reported once at the end. */
#ifndef PYAUTOGRAD_CONTAINERS_H
#define PYAUTOGRAD_CONTAINERS_H
#include <Python.h>
#include <stdint.h>
#include <string.h>

typedef struct { char *data; size_t size, capacity; int failed; } Bytes;

/* Room for `count` more bytes, or NULL. */
static inline void *extend(Bytes *bytes, size_t count) {
    if (bytes->size + count > bytes->capacity) {
        size_t capacity = bytes->size + bytes->size / 2 + count + 256;
        char *data = bytes->failed ? NULL : PyMem_RawRealloc(bytes->data, capacity);
        if (!data) return bytes->failed = 1, NULL;
        bytes->data = data, bytes->capacity = capacity;
    }
    bytes->size += count;
    return bytes->data + bytes->size - count;
}

static inline void append(Bytes *bytes, const void *data, size_t count) {
    void *room = extend(bytes, count);
    if (room) memcpy(room, data, count);
}

static inline void free_bytes(Bytes *bytes) {
    PyMem_RawFree(bytes->data);
    *bytes = (Bytes){0};
}

/* From a pair of keys to a number that is not zero. */
typedef struct { uint64_t key; uint32_t tag, value; } TableEntry;
typedef struct { TableEntry *entries; size_t count, capacity; int failed; } Table;

static inline TableEntry *probe(const Table *table, uint64_t key, uint32_t tag) {
    const uint64_t golden = 0x9E3779B97F4A7C15u;
    size_t at = ((key ^ key >> 32) + tag * golden) * golden >> 32;
    for (;; at++) {
        TableEntry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->value || (entry->key == key && entry->tag == tag)) return entry;
    }
}

static inline uint32_t table_get(const Table *table, uint64_t key, uint32_t tag) {
    return table->count ? probe(table, key, tag)->value : 0;
}

static inline void table_set(Table *table, uint64_t key, uint32_t tag, uint32_t value) {
    if (2 * table->count >= table->capacity) {
        Table old = *table;
        table->capacity = old.capacity ? 2 * old.capacity : 64;
        if (!(table->entries = PyMem_RawCalloc(table->capacity, sizeof(TableEntry)))) {
            *table = old, table->failed = 1;
            return;
        }
        for (TableEntry *entry = old.entries; old.count && entry < old.entries + old.capacity; entry++)
            if (entry->value) *probe(table, entry->key, entry->tag) = *entry;
        PyMem_RawFree(old.entries);
    }
    TableEntry *entry = probe(table, key, tag);
    table->count += !entry->value;
    *entry = (TableEntry){key, tag, value};
}

static inline void free_table(Table *table) {
    PyMem_RawFree(table->entries);
    *table = (Table){0};
}
#endif
