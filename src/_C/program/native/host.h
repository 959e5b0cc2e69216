/* Which instruction set this process can run, and pages for its code. A page is writable, and then
 * executable, but never both. */
#ifndef PYAUTOGRAD_HOST_H
#define PYAUTOGRAD_HOST_H
#include "pyautograd/_C/memory/portability.h"
#include "pyautograd/_C/program/native/aarch64.h"
#include "pyautograd/_C/program/native/x86_64.h"

#if defined(_WIN32) || defined(__CYGWIN__) || !(defined(__x86_64__) || defined(__AARCH64EL__))
static const Target *host_target(void) { return NULL; }
static char *map_code(const char *code, size_t size) { return NULL; }
static void unmap_code(char *pages, size_t size) {}
#else
#include <sys/mman.h>

static const Target *host_target(void) {
#ifdef __x86_64__
    return CPU_SUPPORTS("avx2") && CPU_SUPPORTS("fma") ? &X86_64 : NULL;
#else
    return &AARCH64;
#endif
}

static void unmap_code(char *pages, size_t size) { munmap(pages, size); }

/* NULL if the system refuses. */
static char *map_code(const char *code, size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    memcpy(pages, code, size);
    if (mprotect(pages, size, PROT_READ | PROT_EXEC)) return unmap_code(pages, size), NULL;
    FLUSH_INSTRUCTION_CACHE(pages, pages + size);
    return pages;
}
#endif
#endif
