/* The shape of an inner loop: NumPy's, so that ours and theirs are interchangeable. */
#ifndef PYAUTOGRAD_LOOP_H
#define PYAUTOGRAD_LOOP_H
#include <Python.h>
#include <stdint.h>
#include "pyautograd/_C/memory/portability.h"

typedef void (*LoopFunction)(char **args, const Py_ssize_t *count, const Py_ssize_t *steps, void *data);
typedef struct { LoopFunction function; void *data; } Loop;

#define LOOP(name) \
    static void name(char **args, const Py_ssize_t *count, const Py_ssize_t *steps, void *data)
#define AT(type, operand, i) (*(type *)(args[operand] + (i) * steps[operand]))
#endif
