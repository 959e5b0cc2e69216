/* Every construct that only some compilers or C libraries have. The rest of the core is C11. */
#ifndef PYAUTOGRAD_PORTABILITY_H
#define PYAUTOGRAD_PORTABILITY_H
#include <Python.h> /* first, since it sets the C library's feature macros */

#if defined(__GNUC__) || defined(__clang__)
#define PRAGMA(text) _Pragma(#text)
#define MAYBE_UNUSED __attribute__((unused))
#define PREFETCH(address) __builtin_prefetch(address)
#define FLUSH_INSTRUCTION_CACHE(start, end) __builtin___clear_cache(start, end)
#else
#define PRAGMA(text)
#define MAYBE_UNUSED
#define PREFETCH(address) ((void)(address))
#endif

#ifdef __SIZEOF_INT128__
#define HAS_UINT128
typedef __uint128_t Uint128;
#endif

/* These precede a loop. INDEPENDENT promises that an output is either apart from an input or
 * exactly that input, never shifted against it. */
#ifdef __clang__
/* Both are hints, but Clang warns of each loop that it cannot vectorise, such as one with a call. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL(times) PRAGMA(clang loop unroll_count(times))
#define INDEPENDENT PRAGMA(clang loop vectorize(assume_safety))
#else
#define UNROLL(times) PRAGMA(GCC unroll times)
#define INDEPENDENT PRAGMA(GCC ivdep) UNROLL(2) /* 1.5 times as fast in cache */
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define CPU_SUPPORTS(feature) (__builtin_cpu_supports(feature) != 0)
/* Lets one function use an instruction set. Ask CPU_SUPPORTS before calling it. */
#define FOR_CPU(features) __attribute__((target(features)))
#endif

/* Compiles a function for several instruction sets; glibc's loader picks one for the CPU. */
#if defined(FOR_CPU) && defined(__GLIBC__) && !defined(__clang__) && !defined(PYAUTOGRAD_SANITIZE)
#define PER_CPU __attribute__((target_clones("avx2", "default")))
#else
#define PER_CPU
#endif

/* Clang passes wide vectors in memory unless the whole file is for AVX, and libmvec reads registers. */
#if defined(FOR_CPU) && defined(__GLIBC__) && !defined(__clang__)
#include <dlfcn.h>
#define HAS_LIBMVEC

/* A function of glibc's vector library, or NULL if this glibc lacks it. */
static inline void *libmvec_function(const char *symbol) {
    static void *library;
    if (!library) library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, symbol) : NULL;
}
#endif
#endif
