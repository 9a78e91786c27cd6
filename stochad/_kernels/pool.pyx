"""A NumPy allocator that keeps freed buffers for reuse.

The C library returns large blocks to the system, so that every new temporary pays a page fault
for each 4 KiB. This allocator is installed for the length of a derivative call, in that call's
context alone. NumPy holds the GIL when it calls it, which is all the locking there is.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset, strcpy

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)

cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    /* As NumPy's own allocator does. Huge pages fault less, and are found sooner. */
    static void advise_huge_pages(void *block, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t skip = -(size_t)block % 4096;
        if (size >= 4 << 20) madvise((char *)block + skip, size - skip, MADV_HUGEPAGE);
    #endif
    }
    """
    void advise_huge_pages(void*, size_t) noexcept nogil

cdef enum:
    ALIGNMENT = 64
    SMALLEST = 4096
    LARGEST = 64 << 20
    LIMIT = 256 << 20
    CLASSES = 64

# Stands just before the address that NumPy gets.
cdef struct Header:
    void* block
    Header* next
    size_t capacity
    int size_class  # -1 for a buffer that is never kept

cdef Header* spare[CLASSES]
cdef size_t held = 0
cdef size_t requests = 0


cdef inline int size_class(size_t* size) noexcept nogil:
    """Round a size up to one of four steps per doubling, and return that step's number."""
    cdef size_t step = SMALLEST // 4
    cdef int octave = 0
    if size[0] < SMALLEST or size[0] > LARGEST:
        return -1
    while size[0] > 8 * step:
        step *= 2
        octave += 1
    size[0] = (size[0] + step - 1) // step * step
    return 4 * octave + <int>(size[0] // step) - 4


cdef void* acquire(size_t size, bint zeroed) noexcept nogil:
    global held, requests
    cdef size_t capacity = size, total
    cdef int kind = size_class(&capacity)
    cdef Header* header
    cdef void* block
    requests += 1
    if kind >= 0 and spare[kind] != NULL:
        header = spare[kind]
        spare[kind] = header.next
        held -= capacity
        return memset(header + 1, 0, size) if zeroed else header + 1
    total = capacity + sizeof(Header) + ALIGNMENT
    if total < capacity:
        return NULL
    block = calloc(total, 1) if zeroed else malloc(total)
    if block == NULL:
        return NULL
    advise_huge_pages(block, total)
    header = <Header*>((<size_t>block + sizeof(Header) + ALIGNMENT) // ALIGNMENT * ALIGNMENT) - 1
    header.block, header.capacity, header.size_class = block, capacity, kind
    return header + 1


cdef void drain() noexcept nogil:
    global held
    cdef Header* header
    cdef int kind
    for kind in range(CLASSES):
        while spare[kind] != NULL:
            header = spare[kind]
            spare[kind] = header.next
            free(header.block)
    held = 0


cdef void* pool_malloc(void* _context, size_t size) noexcept nogil:
    return acquire(size, False)


cdef void* pool_calloc(void* _context, size_t count, size_t size) noexcept nogil:
    return NULL if size and count > <size_t>-1 // size else acquire(count * size, True)


cdef void* pool_realloc(void* context, void* old, size_t size) noexcept with gil:
    cdef void* new = acquire(size, False)
    if new != NULL and old != NULL:
        memcpy(new, old, min(size, (<Header*>old - 1).capacity))
        pool_free(context, old, 0)
    return new


cdef void pool_free(void* _context, void* data, size_t _size) noexcept nogil:
    global held
    if data == NULL:
        return
    cdef Header* header = <Header*>data - 1
    if header.size_class < 0:
        free(header.block)
        return
    if held + header.capacity > LIMIT:
        drain()  # Sizes that are no longer asked for must not keep out the ones that are.
    header.next = spare[header.size_class]
    spare[header.size_class] = header
    held += header.capacity


cdef PyDataMem_Handler handler
strcpy(handler.name, b"stochad_pool")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, pool_malloc, pool_calloc, pool_realloc, pool_free)
cdef object capsule = PyCapsule_New(&handler, b"mem_handler", NULL)


cdef object enter_pool():
    return PyDataMem_SetHandler(capsule)


cdef int leave_pool(object previous) except -1:
    PyDataMem_SetHandler(previous)
    return 0


def statistics():
    """Return the buffers asked for so far, the bytes now kept, and the limit on those."""
    return {"requests": requests, "held": held, "limit": LIMIT}
