/* A pool of threads that share out numbered chunks of work.
 *
 * The caller takes chunks too, so it never waits for a worker to wake, and a worker that BLAS's
 * threads keep off the CPU costs nothing. Workers sleep soon after the last chunk. */
#include <Python.h>

typedef void (*ChunkFunction)(void *job, Py_ssize_t chunk);
/* Exported under this name so that threadpoolctl can tell this library from others. */
#define pool_threads pyautograd_pool_threads
Py_EXPORTED_SYMBOL int pool_threads = 1;

#ifdef _WIN32
static void pool_init(void) {}
static void pool_run(ChunkFunction function, void *job, Py_ssize_t count) {
    for (Py_ssize_t chunk = 0; chunk < count; chunk++) function(job, chunk);
}
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#define POOL_SPINS 200

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    ChunkFunction function;
    void *job;
    Py_ssize_t front, back; /* the chunks not yet taken */
    int workers, busy;
    atomic_long generation, unfinished;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* Entered and left with the lock held. The caller works from the front and workers from the
 * back, so that consecutive operators find their part of the data in the same core's cache. */
static void pool_drain(int from_front) {
    while (pool.front < pool.back) {
        Py_ssize_t chunk = from_front ? pool.front++ : --pool.back;
        ChunkFunction function = pool.function;
        void *job = pool.job;
        pthread_mutex_unlock(&pool.lock);
        function(job, chunk);
        atomic_fetch_sub(&pool.unfinished, 1);
        pthread_mutex_lock(&pool.lock);
    }
}

static void *pool_work(void *rank) {
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        int wanted = (Py_ssize_t)rank < pool_threads;
        if (wanted) pool_drain(0);
        long seen = atomic_load(&pool.generation);
        pthread_mutex_unlock(&pool.lock);
        for (int spin = 0; wanted && spin < POOL_SPINS && atomic_load(&pool.generation) == seen; spin++)
            sched_yield();
        pthread_mutex_lock(&pool.lock);
        while (atomic_load(&pool.generation) == seen) pthread_cond_wait(&pool.posted, &pool.lock);
    }
    return NULL;
}

static void pool_forget_workers(void) { /* a forked child has none of them */
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pool.workers = pool.busy = 0;
    pool.front = pool.back = 0;
}

static void pool_init(void) { pthread_atfork(NULL, NULL, pool_forget_workers); }

static void pool_start_workers(void) {
    sigset_t all, previous; /* signals belong to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    while (pool.workers + 1 < pool_threads &&
           !pthread_create(&thread, NULL, pool_work, (void *)(Py_ssize_t)(pool.workers + 1))) {
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void pool_run(ChunkFunction function, void *job, Py_ssize_t count) {
    if (pool_threads > 1 && count > 1) {
        pthread_mutex_lock(&pool.lock);
        if (!pool.busy) {
            if (pool.workers + 1 < pool_threads) pool_start_workers();
            pool.busy = 1;
            pool.function = function;
            pool.job = job;
            pool.front = 0;
            pool.back = count;
            atomic_store(&pool.unfinished, count);
            atomic_fetch_add(&pool.generation, 1);
            pthread_cond_broadcast(&pool.posted);
            pool_drain(1);
            pthread_mutex_unlock(&pool.lock);
            while (atomic_load(&pool.unfinished)) sched_yield();
            pthread_mutex_lock(&pool.lock);
            pool.busy = 0;
            count = 0;
        }
        pthread_mutex_unlock(&pool.lock);
    }
    for (Py_ssize_t chunk = 0; chunk < count; chunk++) function(job, chunk);
}
#endif
