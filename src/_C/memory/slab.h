/* Memory for nodes, tensors and small arrays. Call with the GIL held.
 *
 * Note [The slab]
 * A graph is many small objects that are freed in one go and then made again. CPython's allocator
 * would return their memory to the system each time, and fault it back in for the next graph.
 * Here a page holds blocks of one size, and an arena holds pages. An arena with no page in use is
 * idle; SLAB_IDLE_ARENAS of them are kept, and any further one goes back to the system at once. */
#ifndef PYAUTOGRAD_SLAB_H
#define PYAUTOGRAD_SLAB_H
#include <stdint.h>
#include "pyautograd/_C/memory/cpython.h"

/* A sanitizer, a debug build and the free-threaded collector must each see every object. */
#if PAG_RECYCLE && !defined(Py_GIL_DISABLED) && !defined(Py_REF_DEBUG) && !defined(Py_TRACE_REFS)
#define PAG_USES_SLAB 1
#else
#define PAG_USES_SLAB 0
#endif

#define SLAB_PAGE ((size_t)64 << 10)
#define SLAB_PAGE_HEADER 64
#define SLAB_ARENA_PAGES 16
#define SLAB_MAPPING ((SLAB_ARENA_PAGES + 1) * SLAB_PAGE) /* one more, to align them */
#define SLAB_IDLE_ARENAS 128
/* Sizes go in steps of 16 to 512, and from 576 in steps of 128, which keeps cache lines whole. */
#define SLAB_LARGEST (64 + 4096)
#define SLAB_CLASSES (32 + (SLAB_LARGEST - 448) / 128)

typedef struct SlabPage SlabPage;
typedef struct SlabArena {
    char *mapping;
    int pages_in_use;
    struct SlabArena *previous, *next; /* among the idle */
} SlabArena;

struct SlabPage {
    void *freed;        /* blocks that have come back, each holding the address of the next */
    char *unused, *end; /* blocks never handed out */
    unsigned live;      /* blocks in use, plus one while the page is open */
    unsigned short block_size;
    unsigned char size_class, is_full;
    SlabPage *previous, *next; /* among the empty pages, or those of its class that have room */
    SlabArena *arena;
};
_Static_assert(sizeof(SlabPage) <= SLAB_PAGE_HEADER, "the blocks start after the header");

typedef struct {
    SlabPage *open[SLAB_CLASSES]; /* where each size is being allocated */
    SlabPage *with_room[SLAB_CLASSES], *empty;
    SlabPage exhausted; /* stands for an open page until there is one */
    SlabArena *idle;
    size_t blocks, arenas, idle_arenas;
    Py_ssize_t uncounted, allowance; /* see Note [Sparse counting] */
    PyObject *tokens;
} Slab;

static Slab *slab; /* the same one in every module */

#define SLAB_LINK(list, item)                                              \
    do {                                                                   \
        (item)->previous = NULL;                                           \
        if (((item)->next = (list))) (list)->previous = (item);            \
        (list) = (item);                                                   \
    } while (0)
#define SLAB_UNLINK(list, item)                                            \
    do {                                                                   \
        if ((item)->next) (item)->next->previous = (item)->previous;       \
        *((item)->previous ? &(item)->previous->next : &(list)) = (item)->next; \
    } while (0)

static inline SlabPage *slab_page_of(const void *block) {
    return (SlabPage *)((uintptr_t)block & ~(uintptr_t)(SLAB_PAGE - 1));
}

static inline SlabPage *slab_page_at(SlabArena *arena, int index) {
    return slab_page_of(arena->mapping + (index + 1) * SLAB_PAGE - 1);
}

static int slab_add_arena(void) {
    PyObjectArenaAllocator system;
    PyObject_GetArenaAllocator(&system);
    SlabArena *arena = (SlabArena *)calloc(1, sizeof *arena);
    if (!arena || !(arena->mapping = (char *)system.alloc(system.ctx, SLAB_MAPPING))) {
        free(arena);
        return -1;
    }
    for (int i = SLAB_ARENA_PAGES - 1; i >= 0; i--) {
        SlabPage *page = slab_page_at(arena, i);
        page->arena = arena;
        SLAB_LINK(slab->empty, page);
    }
    SLAB_LINK(slab->idle, arena);
    slab->arenas++, slab->idle_arenas++;
    return 0;
}

/* Give back to the system all idle arenas but `kept`. */
static void slab_trim(size_t kept) {
    PyObjectArenaAllocator system;
    for (; slab->idle_arenas > kept; slab->arenas--, slab->idle_arenas--) {
        SlabArena *arena = slab->idle;
        SLAB_UNLINK(slab->idle, arena);
        for (int i = 0; i < SLAB_ARENA_PAGES; i++) SLAB_UNLINK(slab->empty, slab_page_at(arena, i));
        PyObject_GetArenaAllocator(&system);
        system.free(system.ctx, arena->mapping, SLAB_MAPPING);
        free(arena);
    }
}

/* Replace the open page of a class, which is full. Returns NULL if there is no memory. */
static SlabPage *slab_open_page(size_t size_class) {
    SlabPage *page = slab->with_room[size_class], *full = slab->open[size_class];
    if (page) {
        SLAB_UNLINK(slab->with_room[size_class], page);
    } else {
        if (!slab->empty && slab_add_arena() < 0) return NULL;
        page = slab->empty;
        SLAB_UNLINK(slab->empty, page);
        if (page->arena->pages_in_use++ == 0) {
            SLAB_UNLINK(slab->idle, page->arena);
            slab->idle_arenas--;
        }
        size_t size = size_class < 32 ? 16 * (size_class + 1) : 576 + 128 * (size_class - 32);
        page->block_size = (unsigned short)size, page->size_class = (unsigned char)size_class;
        page->freed = NULL, page->live = page->is_full = 0;
        page->unused = (char *)page + SLAB_PAGE_HEADER;
        page->end = page->unused + (SLAB_PAGE - SLAB_PAGE_HEADER) / size * size;
    }
    if (full != &slab->exhausted) full->live--, full->is_full = 1;
    page->live++;
    return slab->open[size_class] = page;
}

/* A page that was full has room, or one that had room is empty. A page has at least two blocks. */
static void slab_refile_page(SlabPage *page) {
    if (page->is_full) {
        page->is_full = 0;
        SLAB_LINK(slab->with_room[page->size_class], page);
        return;
    }
    SLAB_UNLINK(slab->with_room[page->size_class], page);
    SLAB_LINK(slab->empty, page);
    if (--page->arena->pages_in_use) return;
    SLAB_LINK(slab->idle, page->arena);
    slab->idle_arenas++;
    slab_trim(SLAB_IDLE_ARENAS);
}

/* From 1 to SLAB_LARGEST bytes, aligned to 16; or NULL. */
static inline void *slab_allocate(size_t bytes) {
    if (!PAG_USES_SLAB) return PyObject_Malloc(bytes);
    size_t size_class = bytes <= 512 ? (bytes - 1) / 16 : 32 + (bytes - 449) / 128;
    SlabPage *page = slab->open[size_class];
    if (!page->freed && page->unused == page->end && !(page = slab_open_page(size_class))) return NULL;
    void *block = page->freed;
    if (block) memcpy(&page->freed, block, sizeof block);
    else block = page->unused, page->unused += page->block_size;
    page->live++, slab->blocks++;
    return block;
}

static inline void slab_free(void *block) {
    if (!PAG_USES_SLAB) {
        PyObject_Free(block);
        return;
    }
    SlabPage *page = slab_page_of(block);
    memcpy(block, &page->freed, sizeof block);
    page->freed = block;
    slab->blocks--;
    if (--page->live == 0 || page->is_full) slab_refile_page(page);
}

#define SLAB_CAPSULE "pyautograd._C.memory.array.SLAB"

/* One module makes the slab, and the others join it through the capsule that this returns. */
static inline PyObject *slab_create(void) {
    static Slab shared;
    if (!slab)
        for (int i = 0; i < SLAB_CLASSES; i++) shared.open[i] = &shared.exhausted;
    return PyCapsule_New(slab = &shared, SLAB_CAPSULE, NULL);
}

static inline int slab_join(PyObject *capsule) {
    return (slab = (Slab *)PyCapsule_GetPointer(capsule, SLAB_CAPSULE)) ? 0 : -1;
}
#endif
