/* Memory for large arrays. A freed block waits in a bounded cache, because the next operator
 * usually wants one of the same size and fresh pages cost a fault each. Call with the GIL held. */
#include <stdlib.h>
#include <string.h>
#include "pyautograd/_C/memory/slab.h"
#ifdef __linux__
#include <sys/mman.h>
#endif

#define CACHE_BLOCKS 64
#define CACHE_BYTES ((size_t)512 << 20)
#define SMALLEST_CACHED ((size_t)32 << 10)
#define BLOCK_ALIGNMENT 64

static struct { void *data; size_t bytes; } cached[CACHE_BLOCKS]; /* oldest first */
static int cached_count;
static size_t cached_bytes;

static void *uncache(int index) {
    void *data = cached[index].data;
    cached_bytes -= cached[index].bytes;
    memmove(cached + index, cached + index + 1, (--cached_count - index) * sizeof *cached);
    return data;
}

/* A block starts at the first aligned address that leaves room for malloc's pointer before it. */
static void system_free(void *data) { free(((void **)data)[-1]); }

static void *system_allocate(size_t bytes) {
    char *raw = (char *)malloc(bytes + BLOCK_ALIGNMENT);
    if (!raw) return NULL;
    char *data = raw + BLOCK_ALIGNMENT - (size_t)raw % BLOCK_ALIGNMENT;
    ((void **)data)[-1] = raw;
#ifdef MADV_HUGEPAGE
    if (bytes >= (size_t)4 << 20) madvise(data + (-(size_t)data & 4095), bytes - 4096, MADV_HUGEPAGE);
#endif
    return data;
}

static void release_cached(size_t bytes) {
    size_t keep = cached_bytes > bytes ? cached_bytes - bytes : 0;
    while (cached_bytes > keep) system_free(uncache(0));
}

static void *allocate_block(size_t bytes) {
    if (bytes >= SMALLEST_CACHED) {
        for (int i = cached_count - 1; i >= 0; i--)
            if (cached[i].bytes == bytes) return uncache(i);
        release_cached(bytes); /* so that neither the cache nor the slab raises the peak */
        size_t arenas = bytes / (SLAB_ARENA_PAGES * SLAB_PAGE);
        slab_trim(slab->idle_arenas > arenas ? slab->idle_arenas - arenas : 0);
    }
    void *data = system_allocate(bytes);
    if (data) return data;
    release_cached(cached_bytes);
    slab_trim(0);
    return system_allocate(bytes);
}

static void free_block(void *data, size_t bytes) {
    if (!PAG_RECYCLE || bytes < SMALLEST_CACHED || bytes > CACHE_BYTES / 2) {
        system_free(data);
        return;
    }
    while (cached_count == CACHE_BLOCKS || cached_bytes + bytes > CACHE_BYTES) system_free(uncache(0));
    cached[cached_count].data = data;
    cached[cached_count++].bytes = bytes;
    cached_bytes += bytes;
}
