/* The shape of an inner loop: NumPy's, so that ours and theirs are interchangeable. */
#ifndef PYAUTOGRAD_LOOP_H
#define PYAUTOGRAD_LOOP_H
#include <Python.h>
#include <stdint.h>

typedef void (*LoopFunction)(char **args, const Py_ssize_t *count, const Py_ssize_t *steps, void *data);
typedef struct { LoopFunction function; void *data; } Loop;

#define LOOP(name) \
    static void name(char **args, const Py_ssize_t *count, const Py_ssize_t *steps, void *data)
#define AT(type, operand, i) (*(type *)(args[operand] + (i) * steps[operand]))

/* Compiles a function for several instruction sets; the loader picks one for the CPU. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(PYAUTOGRAD_SANITIZE)
#define PER_CPU __attribute__((target_clones("avx2", "default")))
#else
#define PER_CPU
#endif

/* An output is either apart from an input or exactly that input, never shifted against it. */
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2") /* 1.5 times as fast in cache */
#else
#define INDEPENDENT
#endif
#endif
