/* The stream of NumPy's PCG64 from a given state, without the cost of setting that from Python. */
#include <numpy/random/bitgen.h>
#include "pyautograd/_C/memory/portability.h"

#ifdef HAS_UINT128
enum { HAS_SEEDED_STREAM = 1 };

typedef struct {
    bitgen_t bits;
    Uint128 state, increment;
} SeededStream;

static double next_seeded_double(void *pointer) {
    const Uint128 multiplier = (Uint128)0x2360ED051FC65DA4 << 64 | 0x4385DF649FCCF645;
    SeededStream *stream = pointer;
    Uint128 state = stream->state = stream->state * multiplier + stream->increment;
    uint64_t folded = (uint64_t)(state >> 64) ^ (uint64_t)state;
    unsigned turn = state >> 122;
    return ((folded >> turn | folded << (-turn & 63)) >> 11) * 0x1p-53;
}

/* As `_stream` in _ops/sampling.py, whose increment is that of `PCG64(0)`. It gives only doubles. */
static inline void *start_stream(SeededStream *stream, uint64_t seed) {
    stream->bits = (bitgen_t){.state = stream, .next_double = next_seeded_double};
    stream->state = (Uint128)seed << 64 | seed;
    stream->increment = (Uint128)0x418DDADB3AF71A82 << 64 | 0x588133BC447873A9;
    return &stream->bits;
}
#else
enum { HAS_SEEDED_STREAM = 0 };
typedef int SeededStream;
static inline void *start_stream(SeededStream *stream, uint64_t seed) { return NULL; }
#endif
